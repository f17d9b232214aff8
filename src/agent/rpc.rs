//! The JSON-RPC that Codex and ACP agents share.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AskId, NotUnderstood, Output};

const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;

#[derive(Deserialize)]
struct Frame {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Refusal>,
}

#[derive(Debug, Deserialize)]
pub struct Refusal {
    #[serde(default)]
    pub code: i64,
    pub message: String,
    #[serde(default)]
    pub data: Value,
}

pub enum Incoming<P> {
    Request {
        id: RequestId,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// With the purpose for which the request was sent.
    Response(P, Result<Value, Refusal>),
}

/// The id of one of the peer's requests. These overlap with ours.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestId(Value);

impl RequestId {
    pub fn ask(&self) -> AskId {
        AskId(self.0.to_string())
    }

    pub fn reply(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.0, "result": result})
    }

    pub fn refuse(&self, code: i64, message: &str) -> Value {
        json!({"jsonrpc": "2.0", "id": self.0, "error": {"code": code, "message": message}})
    }

    pub fn unsupported(&self) -> Value {
        self.refuse(METHOD_NOT_FOUND, "Method not found")
    }
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// Remembers the purpose `P` of each request that awaits its response.
#[derive(Serialize, Deserialize)]
pub struct Peer<P> {
    last_id: u64,
    waiting: HashMap<u64, P>,
}

impl<P> Default for Peer<P> {
    fn default() -> Self {
        Self { last_id: 0, waiting: HashMap::new() }
    }
}

impl<P> Peer<P> {
    pub fn request(&mut self, method: &str, params: Value, purpose: P, out: &mut Output) {
        self.last_id += 1;
        self.waiting.insert(self.last_id, purpose);
        out.lines.push(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
    }

    pub fn awaits(&self, is_it: impl FnMut(&P) -> bool) -> bool {
        self.waiting.values().any(is_it)
    }

    pub fn receive(&mut self, line: &str) -> Result<Incoming<P>, NotUnderstood> {
        let Frame { id, method, params, result, error } = serde_json::from_str(line)?;
        match (id, method) {
            (Some(id), Some(method)) => Ok(Incoming::Request { id: RequestId(id), method, params }),
            (None, Some(method)) => Ok(Incoming::Notification { method, params }),
            (id, None) => {
                let purpose = id.and_then(|id| self.waiting.remove(&id.as_u64()?)).ok_or(NotUnderstood)?;
                Ok(Incoming::Response(purpose, error.map_or(Ok(result), Err)))
            }
        }
    }
}
