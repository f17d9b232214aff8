-- The decisions from which rules are suggested.
CREATE INDEX decisions_with_rules ON decisions (seq) WHERE record ->> 'always' IS NOT NULL;
