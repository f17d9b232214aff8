//! Turns text into the terms by which it is indexed and found.

use std::{collections::HashSet, sync::LazyLock};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::model::search::is_unspaced;

/// Bytes. A longer run of letters is a hash or a blob.
const LONGEST: usize = 64;

/// These say nothing of a subject.
const EMPTY: &str = "a about after again all also am an and any are aren as at be because been before being both but by can \
    cannot could couldn d did didn do does doesn doing don done during each for from had has hasn have haven having he her here \
    hers herself him himself his how i if in into is isn it its itself just ll m many me might more most much must my myself no \
    nor not of off on once only or other our ours out over own please re s same shall she should shouldn so some such t than \
    that the their theirs them themselves then there these they this those through to too up us ve very was wasn we were weren \
    what when where whether which while who whom whose why will with would wouldn you your yours yourself \
    我们 你们 他们 这个 那个 这些 那些 一个 一下 什么 怎么 为什 如何 可以 应该 需要 已经 现在 然后 因为 所以 但是 如果 没有 帮我 请问";
/// Each is a word of its own in Chinese, with as little to say.
const PARTICLES: &str = "的了吗呢吧啊是和";

/// Texts that share only one of these have little to do with each other, however rare it is in a small memory.
const COMMON: &str = "add always answer ask back bad begin best better big call change check code come create day different end \
    even ever every example explain feel file find first fix follow get give go good great help hello keep kind know last let \
    like line list little long look lot make mean mention need never new next now number ok old one part people project put read \
    really right run say see set short show simple small start still sure take tell test thank thing think time today try two \
    type update use user want way well word work write yes 使用 问题 文件 代码 项目 今天";

static EMPTY_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| EMPTY.split(' ').collect());
static COMMON_TERMS: LazyLock<HashSet<String>> = LazyLock::new(|| of_query(COMMON).into_iter().collect());

pub fn is_common(term: &str) -> bool {
    COMMON_TERMS.contains(term)
}

/// Each once, in order. A script without spaces gives each character, and each pair of them.
pub fn of_entry(text: &str) -> Vec<String> {
    split(text, |_| true)
}

/// The same, but a character counts alone only if it stands alone.
pub fn of_query(text: &str) -> Vec<String> {
    split(text, |run| run.len() == 1)
}

fn split(text: &str, wants_characters: impl Fn(&[char]) -> bool) -> Vec<String> {
    let (stemmer, mut terms) = (Stemmer::create(Algorithm::English), Vec::new());
    let letters: Vec<char> = text.nfkc().flat_map(char::to_lowercase).collect();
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
        assert_eq!(of_query("PostgreSQL数据库的锁"), ["postgresql", "数据", "据库", "锁"]);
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
