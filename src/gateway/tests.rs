//! Fuzzes what the services send.

use proptest::{prelude::*, test_runner::TestRunner};

use crate::model::{
    chat::Inbound,
    mangle::{self, Twist},
};

/// `read` takes each sample, and whatever it makes of an odd one can be stored.
pub fn fuzz(samples: &[&str], read: impl Fn(&str) -> Option<Inbound>) {
    samples.iter().for_each(|sample| assert!(read(sample).is_some(), "{sample}"));
    let check = |twists: [Twist; 2]| {
        let odd = samples.iter().filter_map(|sample| read(&mangle::twisted(sample, &twists)));
        // The receiver drops one whose thread has no name that can be written.
        odd.filter(|inbound| inbound.via.thread.to_string().parse::<super::ChatThread>().is_ok())
            .for_each(|inbound| mangle::assert_can_be_stored(&inbound));
        Ok(())
    };
    TestRunner::new(proptest::test_runner::contextualize_config(mangle::runs(500)))
        .run(&any::<[Twist; 2]>(), check)
        .unwrap();
}
