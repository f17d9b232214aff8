//! Tests of the binary as its users meet it. Those that need more than Rust are ignored by default;
//! `tests/run` installs what they need and runs them too.

#![expect(clippy::unwrap_used, clippy::panic, reason = "support code fails a test in the same way as a test")]

mod acp_agents;
mod approvals;
mod away;
mod bad_input;
mod budgets;
mod chains;
mod changes;
mod chat;
mod chat_http;
mod chat_sessions;
mod checkouts;
mod checks;
mod commands;
mod conformance;
mod daemon;
mod demo;
mod generic;
mod history;
mod hosts;
mod hosts_cockpit;
mod import;
mod isolation;
mod login;
mod memory;
mod memory_agents;
mod memory_cockpit;
mod memory_files;
mod own_setup;
mod panes;
mod policy;
mod profiles;
mod queue;
mod real_agents;
mod resources;
mod retries;
mod sandbox;
mod sandbox_agents;
mod sandbox_needs;
mod schedules;
mod scripting;
mod support;
mod takeover;
mod teams;
mod terminal;
