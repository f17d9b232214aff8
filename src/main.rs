//! Pilothouse: a terminal supervisor for CLI coding agents.
//!
//! A module imports only from the floors below its own:
//!
//! | Floor | Modules |
//! |---|---|
//! | 5 | `cli` |
//! | 4 | `daemon`, `cockpit`, `bridge` |
//! | 3 | `profile`, `memory`, `gateway`, `forge`, `session_host` |
//! | 2 | `store`, `agent`, `policy`, `sandbox`, `workspace`, `term`, `client`, `command` |
//! | 1 | `config`, `protocol` |
//! | 0 | `model` |

mod agent;
mod bridge;
mod cli;
mod client;
mod cockpit;
mod command;
mod config;
mod daemon;
mod forge;
mod gateway;
mod memory;
mod model;
mod policy;
mod profile;
mod protocol;
mod sandbox;
mod session_host;
mod store;
mod term;
mod workspace;

fn main() -> std::process::ExitCode {
    cli::main()
}
