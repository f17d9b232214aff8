//! The MCP tools through which a team's members work together. They are all that a member can ask of us.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::{Map, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::oneshot,
};

use super::link::{News, NewsSender};
use crate::model::SessionId;

const ROLE: &str = "The teammate's role, as `teammates` lists it";

/// Each has a description, and its arguments with theirs.
type Described = (&'static str, &'static str, &'static [(&'static str, &'static str)]);
const TOOLS: [Described; 4] = [
    ("teammates", "List the members of your team, with their roles and what they are doing.", &[]),
    (
        "message",
        "Send a teammate a message, which it gets as its next task. No answer comes by itself.",
        &[("to", ROLE), ("text", "The message")],
    ),
    (
        "delegate",
        "Give a teammate a task. It returns at once: end your turn, and the result arrives as your next message.",
        &[("to", ROLE), ("task", "What to do, with all that the teammate needs to know")],
    ),
    ("read_diff", "Read what a teammate has changed in files so far, as a patch.", &[("of", ROLE)]),
];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TeamCall {
    Teammates {},
    Message { to: String, text: String },
    Delegate { to: String, task: String },
    ReadDiff { of: String },
}

pub type ToolReply = oneshot::Sender<anyhow::Result<String>>;

/// The channel decides whose it is, never a field of a call.
struct Server {
    session: SessionId,
    news: NewsSender,
}

pub async fn serve(
    session: SessionId,
    news: NewsSender,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) {
    if let Ok(running) = (Server { session, news }).serve((input, output)).await {
        running.waiting().await.ok();
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_instructions("Tools to work with the other agents of your team.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |(name, description, arguments): Described| {
            let properties: Map<_, _> = arguments
                .iter()
                .map(|(name, about)| (name.to_string(), json!({"type": "string", "description": about})))
                .collect();
            let schema = [
                ("type", json!("object")),
                ("required", json!(Vec::from_iter(properties.keys()))),
                ("properties", properties.into()),
            ];
            Tool::new(
                name,
                description,
                Arc::new(Map::from_iter(schema.map(|(key, value)| (key.to_owned(), value)))),
            )
        };
        Ok(ListToolsResult::with_all_items(TOOLS.map(tool).into()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let called = async {
            let call = TeamCall::deserialize(json!({request.name: request.arguments.unwrap_or_default()}))?;
            let (reply, replied) = oneshot::channel();
            self.news.send((self.session, News::Tool(call, reply))).await.ok();
            replied.await?
        };
        Ok(CallToolResponse::Complete(match called.await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }))
    }
}
