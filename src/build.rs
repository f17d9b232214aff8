//! Rebuilds when a file is added to an embedded folder, which `include_dir` cannot notice.

fn main() {
    println!("cargo::rerun-if-changed=registry");
    println!("cargo::rerun-if-changed=templates");
    println!("cargo::rerun-if-changed=themes");
}
