-- A turn had its first and last checkpoint, and one from before each risky action. Now it has the steps
-- between those, and an undo names the first step that it took back.
CREATE TEMPORARY TABLE marks AS
    SELECT turn, -1 AS place, record ->> 'before' AS tree, FALSE AS risky FROM brackets
    UNION ALL SELECT turn, mark.key, mark.value, TRUE FROM brackets, json_each(record, '$.risky') AS mark
    UNION ALL SELECT turn, 1 << 30, record ->> 'after', FALSE FROM brackets;

CREATE TEMPORARY TABLE steps AS
    SELECT *, row_number() OVER (PARTITION BY turn ORDER BY place) - 1 AS number
    FROM (SELECT *, lead(tree) OVER (PARTITION BY turn ORDER BY place) AS next FROM marks)
    WHERE tree != next;
CREATE INDEX temp.steps_of_turn ON steps (turn, number);

UPDATE brackets SET record = json_set(record, '$.undone.from', coalesce(
    (SELECT min(number) FROM steps WHERE steps.turn = brackets.turn AND tree = record ->> '$.undone.to'), 0
)) WHERE record ->> 'undone' IS NOT NULL;

-- A turn that was going on may have changed more.
UPDATE brackets SET record = json_set(record, '$.unclosed', record ->> 'after')
WHERE turn IN (SELECT max(id) FROM turns GROUP BY session)
AND session IN (SELECT id FROM sessions WHERE sessions.record ->> 'state' IN ('running', 'waiting'));

UPDATE brackets SET record = json_remove(json_set(record, '$.steps', json((
    SELECT json_group_array(
        json_object('before', tree, 'after', next, 'is_risky', json(iif(risky, 'true', 'false'))) ORDER BY number
    ) FROM steps WHERE steps.turn = brackets.turn
))), '$.before', '$.after', '$.risky', '$.undone.to');

DROP TABLE temp.marks;
DROP TABLE temp.steps;

-- Which folder was last seen at each project's path, so that a project is known again after a rename.
CREATE TABLE projects (
    path   TEXT NOT NULL UNIQUE,
    folder TEXT NOT NULL
) STRICT;
