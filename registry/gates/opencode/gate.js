// A plugin that makes OpenCode ask Pilothouse about every call of its own tools and of MCP, whatever its settings say.
import { resolve } from "node:path";

// OpenCode asks about the programs in a command, so one without any, such as `> file`, would run unasked.
const PREFIX = "true; ";
// These touch nothing. A path outside the folder is judged with the call that names it.
const UNASKED = ["todowrite", "todoread", "skill", "invalid", "external_directory"];
const OURS = ["OPENCODE_SERVER_PASSWORD", "OPENCODE_CONFIG_CONTENT", "NPM_CONFIG_FETCH_RETRIES"];

const notify = (method, params) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n");

// The last rule that matches decides, so the user's denials go behind the question.
function asking(...rulesets) {
  const rules = { "*": "ask", ...Object.fromEntries(UNASKED.map((tool) => [tool, "allow"])) };
  for (const [tool, rule] of rulesets.flatMap((ruleset) => Object.entries(ruleset ?? {}))) {
    const denied = Object.entries(typeof rule === "string" ? { "*": rule } : rule).filter(([, to]) => to === "deny");
    // A denial of everything relies on the allow rules that are dropped here.
    if (tool !== "*" && denied.length && (rule === "deny" || rule["*"] !== "deny")) {
      rules[tool] = { ...(typeof rules[tool] === "object" && rules[tool]), ...Object.fromEntries(denied) };
    }
  }
  // The question of a sub-agent never reaches the client, and its turn would hang.
  return { ...rules, task: "deny" };
}

// It joins the names of a server and a tool into one. The team's server is in no settings.
const servers = ["pilothouse"];
function mcp(name) {
  const prefix = (server) => server.replace(/[^\w-]/g, "_") + "_";
  const server = servers.filter((server) => name.startsWith(prefix(server))).sort((a, b) => b.length - a.length)[0];
  return server && { server_name: server, tool_name: name.slice(prefix(server).length) };
}

export const Gate = async ({ directory }) => ({
  async config(config) {
    servers.push(...Object.keys(config.mcp ?? {}));
    const agents = { build: {}, plan: {}, general: {}, explore: {}, ...config.agent };
    for (const [name, agent] of Object.entries(agents)) {
      const planning = name === "plan" ? { edit: "deny" } : {};
      agents[name] = { ...agent, permission: asking(config.permission, agent.permission, planning) };
    }
    config.agent = agents;
    // A repository's formatters and language servers would run after an edit, unasked.
    if (process.env.OPENCODE_DISABLE_PROJECT_CONFIG) config.formatter = config.lsp = false;
    notify("_pilothouse/gate", {});
  },
  async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
    if (tool === "bash") {
      args.command = args.command.startsWith(PREFIX) ? args.command : PREFIX + args.command;
      args.workdir = resolve(directory, args.workdir || ".");
    }
    // Its question leaves out some arguments, such as a command's folder, and can overtake its own report of them.
    const locations = args.filePath && [{ path: args.filePath }];
    const update = { sessionUpdate: "tool_call_update", toolCallId: callID, rawInput: args, locations, _meta: { mcp: mcp(tool) } };
    notify("session/update", { sessionId: sessionID, update });
  },
  async "shell.env"(_, { env }) {
    for (const name of OURS) env[name] = undefined;
  },
  // Over ACP it counts only the last call of the model, and gives no retry and no HTTP status.
  async event({ event: { type, properties } }) {
    const { part, status, error } = properties ?? {};
    if (type === "message.part.updated" && part.type === "step-finish") {
      const { input, output, reasoning, cache } = part.tokens;
      const inputTokens = input + cache.read + cache.write;
      notify("_pilothouse/tokens", { inputTokens, cachedReadTokens: cache.read, outputTokens: output + reasoning });
    } else if (type === "session.status" && status.type === "retry") {
      notify("_pilothouse/retry", { text: status.message });
    } else if (type === "session.error" && error?.data?.statusCode) {
      notify("_pilothouse/status", { status: error.data.statusCode });
    }
  },
});
