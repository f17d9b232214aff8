//! A wall clock that the test sets, through libfaketime. It runs on from there. Agents keep the real one.

use jiff::Timestamp;

use super::Home;

impl Home {
    /// Before the daemon starts.
    pub fn fake_clock(&mut self, at: &str) {
        let folders = std::fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
        let mut libraries = folders
            .chain(["/usr/lib".into(), "/usr/lib64".into()])
            .map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
        self.set(
            "LD_PRELOAD",
            libraries.find(|path| path.exists()).expect("faketime is installed").to_str().unwrap(),
        );
        self.set("FAKETIME_TIMESTAMP_FILE", &self.path("clock").display().to_string());
        for name in ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "FAKETIME_DISABLE_SHM"] {
            self.set(name, "1");
        }
        self.set("TZ", "UTC");
        self.set_clock(at);
    }

    pub fn set_clock(&self, at: &str) {
        let offset = at.parse::<Timestamp>().unwrap().as_second() - Timestamp::now().as_second();
        self.write("clock.new", format!("{offset:+}\n"));
        std::fs::rename(self.path("clock.new"), self.path("clock")).unwrap();
    }

    /// The kernel's timers know nothing of the jump, so a request has the daemon look at its clock. It starts one that is stopped.
    pub fn jump_to(&self, at: &str) {
        self.set_clock(at);
        self.ok(&["budget", "list"]);
    }
}
