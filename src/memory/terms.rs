//! Turns text into the terms by which it is indexed and found.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::model::search::is_unspaced;

/// The longest word in bytes. A longer run of letters is a hash or a blob.
const LONGEST: usize = 64;

/// Chinese particles, which separate words and say nothing of a subject.
const PARTICLES: &str = "的了吗呢吧啊是和";
/// Chinese characters that mostly stand alone, so that a pair with one of them is seldom a word.
const GLUE: &str = "不在有这那我你他要能会就都也个一把被到给让再很";

/// Stop words, which are not indexed.
static EMPTY_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("words/empty.txt").split_whitespace().collect());

/// How much a term says. A small memory cannot tell that by counting.
#[derive(Clone, Copy, PartialEq)]
pub enum Specificity {
    /// A word that only keeps a conversation going.
    Filler,
    Common,
    Everyday,
    Specific,
}

static PLAIN_TERMS: LazyLock<HashMap<String, Specificity>> = LazyLock::new(|| {
    let lists = [
        (include_str!("words/everyday.txt"), Specificity::Everyday),
        (include_str!("words/common.txt"), Specificity::Common),
        (include_str!("words/filler.txt"), Specificity::Filler),
    ];
    lists
        .into_iter()
        .flat_map(|(words, specificity)| of_query(words).into_iter().map(move |term| (term, specificity)))
        .collect()
});

pub fn specificity(term: &str) -> Specificity {
    let unlisted =
        if term.contains(|c| GLUE.contains(c)) { Specificity::Common } else { Specificity::Specific };
    PLAIN_TERMS.get(term).copied().unwrap_or(unlisted)
}

/// The distinct terms of an entry, in order. A script without spaces gives each character and each pair.
pub fn of_entry(text: &str) -> Vec<String> {
    split(text, |_| true)
}

/// Like `of_entry`, but a single character is a term only if it stands alone.
pub fn of_query(text: &str) -> Vec<String> {
    split(text, |run| run.len() == 1)
}

/// The parts of each name in camel case, so that `getUser` meets `get_user`.
fn camel_case_parts(text: &str) -> String {
    let mut parts = String::new();
    for word in text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() <= LONGEST) {
        let pieces = || word.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()));
        for piece in pieces().filter(|piece| (2..word.len()).contains(&piece.len())) {
            parts.extend(b" ".iter().chain(piece).map(|byte| char::from(*byte)));
        }
    }
    parts
}

fn split(text: &str, wants_characters: impl Fn(&[char]) -> bool) -> Vec<String> {
    let (stemmer, mut terms) = (Stemmer::create(Algorithm::English), Vec::new());
    let letters: Vec<char> =
        text.nfkc().chain(camel_case_parts(text).chars()).flat_map(char::to_lowercase).collect();
    let words = letters.split(|c| !c.is_alphanumeric() || !c.is_ascii() && PARTICLES.contains(*c));
    for run in words.flat_map(|word| word.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b))) {
        if is_unspaced(run[0]) {
            let pieces = run.windows(2).chain(run.chunks(1).filter(|_| wants_characters(run)));
            terms.extend(pieces.map(String::from_iter).filter(|piece| !EMPTY_WORDS.contains(piece.as_str())));
        } else {
            let word: String =
                run.iter().copied().nfd().filter(|c| !is_combining_mark(*c) && c.is_alphanumeric()).collect();
            if (1..=LONGEST).contains(&word.len()) && !EMPTY_WORDS.contains(word.as_str()) {
                terms.push(stemmer.stem(&word).into_owned());
            }
        }
    }
    let mut seen = HashSet::new();
    terms.retain(|term| seen.insert(term.clone()));
    terms
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn forms_of_a_word_meet_and_chinese_is_found_in_pairs() {
        assert_eq!(of_query("The Migrations, migrated at the Café’s ＡＰＩ"), ["migrat", "cafe", "api"]);
        assert_eq!(of_query("PostgreSQL数据库的锁"), ["postgresql", "数据", "据库", "锁", "postgr", "sql"]);
        assert_eq!(of_entry("迁移"), ["迁移", "迁", "移"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_term_has_only_letters_and_digits_and_a_text_finds_itself(text in "(?s).{0,60}") {
            let indexed = of_entry(&text);
            prop_assert!(indexed.iter().all(|term| !term.is_empty() && term.chars().all(char::is_alphanumeric)));
            prop_assert!(of_query(&text).iter().all(|term| indexed.contains(term)));
        }
    }
}
