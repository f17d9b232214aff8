//! Serde helpers for the state that one daemon hands to the next.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Serializer;

/// Leaves out the paths that are not UTF-8, which JSON cannot hold.
pub fn readable_paths<S: Serializer>(paths: &BTreeSet<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().filter_map(|path| path.to_str()))
}

/// A map as a list, for keys that are no strings.
pub mod pairs {
    use std::{collections::HashMap, hash::Hash};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<K: Serialize, V: Serialize, S: Serializer>(
        map: &HashMap<K, V>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, K: Deserialize<'de> + Eq + Hash, V: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<HashMap<K, V>, D::Error> {
        Vec::<(K, V)>::deserialize(deserializer).map(HashMap::from_iter)
    }
}

pub mod base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// An instant as a reading of the monotonic clock, which all processes share until the machine goes down.
pub mod instant {
    use std::{
        sync::LazyLock,
        time::{Duration, Instant},
    };

    use nix::time::{ClockId, clock_gettime};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// One moment in both forms. It is fixed, so that an instant is always saved as the same value.
    static ANCHOR: LazyLock<(Instant, Duration)> = LazyLock::new(|| {
        (Instant::now(), clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default())
    });

    pub fn serialize<S: Serializer>(at: &Option<Instant>, serializer: S) -> Result<S::Ok, S::Error> {
        let (anchor, reading) = *ANCHOR;
        at.map(|at| (reading + at.duration_since(anchor)).saturating_sub(anchor.duration_since(at)))
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Instant>, D::Error> {
        let (anchor, reading) = *ANCHOR;
        let instant = |at: Duration| {
            (anchor + at.saturating_sub(reading)).checked_sub(reading.saturating_sub(at)).unwrap_or(anchor)
        };
        Ok(Option::deserialize(deserializer)?.map(instant))
    }
}
