//! The MCP server of one agent process, with the tools of memory and of its team. They are all that it can ask of us.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage, ContentBlock,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::{RequestContext, serve_directly},
    transport::OneshotTransport,
};
use serde::Deserialize;
use serde_json::{Map, json};
use tokio::sync::oneshot;

use super::{News, NewsSender};
use crate::{
    agent::{Mark, Report},
    daemon::{
        memory::{
            tools,
            tools::{Argument, Caller, MemoryCall, ToolSpec},
        },
        settings::Settings,
    },
    model::{SessionId, TeamCall},
};

const ROLE: &str = "The teammate's role, as `teammates` lists it";

const TEAM_TOOLS: [ToolSpec; 5] = [
    ("teammates", "List the members of your team, with their roles and what they are doing.", &[]),
    (
        "message",
        "Send a teammate a message, which it gets as its next task. No answer comes by itself.",
        &[Argument::text("to", ROLE), Argument::text("text", "The message")],
    ),
    (
        "delegate",
        "Give a teammate a task. It returns at once: end your turn, and the result arrives as your next message.",
        &[
            Argument::text("to", ROLE),
            Argument::text("task", "What to do, with all that the teammate needs to know"),
        ],
    ),
    (
        "read_diff",
        "Read what a teammate has changed in files so far, as a patch.",
        &[Argument::text("of", ROLE)],
    ),
    (
        "try_together",
        "Merge the work of teammates into a scratch copy of the project, in which you can run its tests. Each call replaces the last copy.",
        &[Argument {
            is_required: false,
            ..Argument::text(
                "of",
                "Their roles, with commas between them. By default, all who have a checkout",
            )
        }],
    ),
];

pub type ToolReply = oneshot::Sender<anyhow::Result<String>>;

#[derive(Clone)]
pub struct Tools {
    pub memory: Option<Caller>,
    pub is_in_team: bool,
}

/// The agent socket decides which session it serves, never a field of a call.
#[derive(Clone)]
pub struct Server {
    pub session: SessionId,
    /// The number of the call that it answers.
    pub call: u64,
    /// A call that is made again finds its own entry in memory, and must still count that as new.
    pub turn_began: Timestamp,
    pub news: NewsSender,
    pub tools: Tools,
    pub settings: Settings,
}

impl Server {
    /// Each request stands alone, so that any daemon can answer the next. All else gets no reply.
    pub async fn answer(self, line: &str) -> Option<String> {
        let request @ ClientJsonRpcMessage::Request(_) = serde_json::from_str(line).ok()? else {
            return None;
        };
        let (transport, mut replies) = OneshotTransport::<RoleServer>::new(request);
        let _running = serve_directly(self, transport, None);
        serde_json::to_string(&replies.recv().await?).ok()
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let memory = self.tools.memory.as_ref().map(|_| tools::INSTRUCTIONS);
        let team = self.tools.is_in_team.then_some("Tools to work with the other agents of your team.");
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_instructions(Vec::from_iter(memory.into_iter().chain(team)).join(" "))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |(name, description, arguments): ToolSpec| {
            let properties: Map<_, _> = arguments
                .iter()
                .map(|one| (one.name.to_owned(), json!({"type": one.json_type, "description": one.about})))
                .collect();
            let schema = [
                ("type", json!("object")),
                ("required", arguments.iter().filter(|one| one.is_required).map(|one| one.name).collect()),
                ("properties", properties.into()),
            ];
            Tool::new(
                name,
                description,
                Arc::new(Map::from_iter(schema.map(|(key, value)| (key.to_owned(), value)))),
            )
        };
        let memory = tools::TOOLS.into_iter().filter(|_| self.tools.memory.is_some());
        let team = TEAM_TOOLS.into_iter().filter(|_| self.tools.is_in_team);
        Ok(ListToolsResult::with_all_items(memory.chain(team).map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let called = async {
            let caller =
                self.tools.memory.as_ref().filter(|_| tools::TOOLS.iter().any(|tool| tool.0 == request.name));
            let arguments = request.arguments.unwrap_or_default();
            if let Some(caller) = caller {
                let call = json!({request.name: arguments});
                let (text, added) = caller.call(MemoryCall::deserialize(call)?, self.turn_began).await?;
                if let Some(entry) = added {
                    self.news
                        .send((self.session, News::Noted(vec![Report::Mark(Mark::Remembered(entry))])))
                        .await
                        .ok();
                }
                return Ok(text);
            }
            let wanted = TeamCall::parse(&request.name, arguments.into())?;
            let (reply, replied) = oneshot::channel();
            self.news.send((self.session, News::Tool { call: self.call, wanted, reply })).await.ok();
            replied.await?
        };
        Ok(CallToolResponse::Complete(match called.await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }))
    }
}
