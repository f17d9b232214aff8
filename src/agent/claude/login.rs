//! The requests with which Claude Code logs in to an MCP server.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{control, wire::ControlResponse};
use crate::{
    agent::{Output, Report, mcp_login::McpLogin},
    model::Answer,
};

/// Each is the subtype of a request, and its id.
const AUTHENTICATE: &str = "mcp_authenticate";
const CALLBACK: &str = "mcp_oauth_callback_url";
const RECONNECT: &str = "mcp_reconnect";

#[derive(Default, Serialize, Deserialize)]
pub struct Login(Option<McpLogin>);

impl Login {
    fn request(&self, subtype: &str, mut request: Value, out: &mut Output) {
        if let Some(McpLogin { server, .. }) = &self.0 {
            (request["subtype"], request["serverName"]) = (json!(subtype), json!(server));
            control::request(subtype, request, out);
        }
    }

    fn end(&mut self, error: Option<&str>, out: &mut Output) {
        if let Some(login) = self.0.take() {
            let outcome = login.end(error, out);
            out.report(Report::TurnEnded(outcome));
        }
    }

    /// Begins a login if the prompt asks for one, and says whether it did.
    pub fn begin(&mut self, prompt: &str, out: &mut Output) -> bool {
        self.0 = McpLogin::begin(prompt, out);
        self.request(AUTHENTICATE, json!({}), out);
        self.0.is_some()
    }

    /// A browser on another machine cannot reach the callback, so its address can be the reply.
    pub fn answer(&mut self, answer: Answer, out: &mut Output) {
        match McpLogin::reply(answer) {
            Some(address) if address.trim().starts_with("http") => {
                self.request(CALLBACK, json!({"callbackUrl": address.trim()}), out)
            }
            Some(_) => self.request(RECONNECT, json!({}), out),
            None => self.end(Some("it was declined"), out),
        }
    }

    /// Whether the response was to one of its requests.
    pub fn read(&mut self, response: &ControlResponse, out: &mut Output) -> bool {
        let page = response.response["authUrl"].as_str();
        match (response.request_id.as_str(), &response.error, page.zip(self.0.as_ref())) {
            (AUTHENTICATE, None, Some((page, login))) => login.show_page(page, out),
            (AUTHENTICATE | CALLBACK, None, _) => self.request(RECONNECT, json!({}), out),
            (AUTHENTICATE | CALLBACK | RECONNECT, error, _) => self.end(error.as_deref(), out),
            _ => return false,
        }
        true
    }
}
