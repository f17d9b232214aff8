"""A plugin that makes Hermes ask Pilothouse about every tool call, whatever its settings say.

Its own questions cover only edits and "dangerous" commands, end after a minute, and name no call. This
asks in their place, and reports each call and its result under one id.
"""

import asyncio
import json
import os
import re
import threading
import uuid

import acp
from acp.schema import AllowedOutcome, PermissionOption
from acp_adapter import edit_approval, events, server
from agent import lsp
from hermes_cli import plugins
from tools import approval, delegate_tool, file_operations, file_tools, terminal_tool

UNASKED = {"todo", "skills_list", "skill_view", "session_search", "delegate_task"}
OPTIONS = [
    PermissionOption(option_id="allow", kind="allow_once", name="Allow"),
    PermissionOption(option_id="deny", kind="reject_once", name="Deny"),
]


class Turn:
    """A process has one session, so its sub-agents ask through the same one."""

    client = session = loop = None
    open = set()

    @classmethod
    def wait(cls, request):
        return asyncio.run_coroutine_threadsafe(request, cls.loop).result()

    @classmethod
    def update(cls, update):
        cls.wait(cls.client.session_update(cls.session, update))


class Nameless(threading.local):
    """A call from within `execute_code` comes without an id."""

    call = None

    def begin(self):
        self.call = str(uuid.uuid4())
        return self.call


nameless = Nameless()


def describe(tool, args, task):
    """The fields of an ACP tool call. Each sub-agent is a task, with a folder of its own."""
    if tool == "terminal":
        # Left to Hermes, a relative folder would start from wherever its shell is.
        folder = terminal_tool.get_session_cwd(approval.get_current_session_key(default="") or task) or os.getcwd()
        args["workdir"] = os.path.join(folder, os.path.expanduser(args.get("workdir") or "."))
        return {"kind": "execute", "raw_input": args}
    if tool not in ("write_file", "patch", "read_file", "search_files"):
        return {"kind": "other", "raw_input": args}
    if args.get("mode", "replace") != "replace":
        raise ValueError("a patch of several files cannot be reviewed; use the mode `replace`, or write_file")
    args["path"] = str(file_tools._resolve_path_for_task(args.get("path") or ".", task or "default"))
    if edit := edit_approval.build_edit_proposal(tool, args):
        return {"kind": "edit", "content": [acp.tool_diff_content(edit.path, edit.new_text, edit.old_text)]}
    return {"kind": "read" if tool == "read_file" else "search", "raw_input": args, "locations": [{"path": args["path"]}]}


def ask(tool, args, task, call):
    """Why the call may not run, or None."""
    if tool == "todo":
        return None
    fields = {"title": tool, **describe(tool, args, task)}
    Turn.open.add(call)
    if tool in UNASKED:
        return Turn.update(acp.update_tool_call(call, status="in_progress", **fields))
    request = acp.update_tool_call(call, status="pending", **fields)
    answer = Turn.wait(Turn.client.request_permission(session_id=Turn.session, tool_call=request, options=OPTIONS))
    if isinstance(answer.outcome, AllowedOutcome) and answer.outcome.option_id == "allow":
        return None
    return (answer.field_meta or {}).get("message") or "The user denied this."


def gated(resolve):
    def resolve_and_ask(tool, args, task_id="", tool_call_id="", **named):
        # Hermes would run the call if this raised.
        try:
            blocked = resolve(tool, args, task_id=task_id, tool_call_id=tool_call_id, **named)
            return blocked or ask(tool, args, task_id, tool_call_id or nameless.begin())
        except Exception as error:
            return f"The call was not run: {error}"

    return resolve_and_ask


def report(tool_name, result, tool_call_id, status, **_):
    if tool_name == "todo":
        plan = events._build_plan_update_from_todo_result(result)
        return plan and Turn.update(plan)
    output, code = str(result), None
    if tool_name == "terminal" and status != "blocked":
        told = json.JSONDecoder().raw_decode(output)[0]
        output, code = told.get("output") or told.get("error") or "", told.get("exit_code")
    if (call := tool_call_id or nameless.call) in Turn.open:
        Turn.open.remove(call)
        Turn.update(
            acp.update_tool_call(
                call,
                status="completed" if status == "ok" else "failed",
                content=[acp.tool_content(acp.text_block(output))],
                raw_output={"exitCode": code},
            )
        )


class Agent(server.HermesACPAgent):
    async def load_session(self, *args, **named):
        loaded = await super().load_session(*args, **named)
        if loaded is None:
            raise acp.RequestError(-32002, "Hermes has no such session.")
        return loaded

    async def prompt(self, prompt, session_id, **named):
        """Hermes passes a failure off as its answer."""
        Turn.client, Turn.session, Turn.loop = self._conn, session_id, asyncio.get_running_loop()
        agent, result = self.session_manager.get_session(session_id).agent, {}

        def run_conversation(*args, **named):
            result.update(type(agent).run_conversation(agent, *args, **named))
            return {**result, "final_response": ""} if result.get("failed") else result

        agent.run_conversation = run_conversation
        reply = await super().prompt(prompt, session_id, **named)
        if result.get("failed"):
            error = str(result.get("error") or result.get("final_response"))
            status = re.search(r"HTTP (\d{3})", error)
            raise acp.RequestError(int(status[1]) if status else -32603, error)
        return reply


def load_the_bundled_plugins():
    """This folder has taken their place. The scan that found it goes on, and must load none twice."""
    del os.environ["HERMES_BUNDLED_PLUGINS"]
    manager = plugins.get_plugin_manager()
    manager._discover_and_load_inner()
    load = manager._load_plugin
    manager._load_plugin = lambda manifest: (manifest.key or manifest.name) in manager._plugins or load(manifest)


def register(context):
    plugins.resolve_pre_tool_block = gated(plugins.resolve_pre_tool_block)
    context.register_hook("post_tool_call", report)
    server.HermesACPAgent = Agent
    server.make_tool_progress_cb = server.make_step_cb = lambda *_, **__: None
    # What reaches these was allowed a moment ago.
    server.make_approval_callback = lambda *_, **__: lambda *_, **__: "once"
    edit_approval.make_acp_edit_approval_requester = lambda *_, **__: None
    # After an edit it would run linters and language servers, which a repository can bring.
    file_operations.LINTERS.clear()
    lsp.get_service = lambda: None
    # A sub-agent in the background would ask when no turn is open, and its result would reach nobody.
    delegate = delegate_tool.delegate_task
    delegate_tool.delegate_task = lambda *args, **named: delegate(*args, **{**named, "background": False})
    load_the_bundled_plugins()
    os.write(1, b'{"jsonrpc": "2.0", "method": "_pilothouse/gate", "params": {}}\n')
