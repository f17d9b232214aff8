"""A plugin that makes Hermes ask Pilothouse about every tool call, whatever its settings say.

Its own questions cover only edits and "dangerous" commands, end after a minute, and name no call. This
asks in their place, and reports each call and its result under one id.
"""

import asyncio
import json
import os
import re
import uuid

import acp
from acp.schema import AllowedOutcome, PermissionOption
from acp_adapter import edit_approval, events, server
from hermes_cli import plugins

UNASKED = {"todo", "skills_list", "skill_view", "session_search", "delegate_task"}
OPTIONS = [
    PermissionOption(option_id="allow", kind="allow_once", name="Allow"),
    PermissionOption(option_id="deny", kind="reject_once", name="Deny"),
]


class Turn:
    """A process has one session, so its sub-agents ask through the same one."""

    client = session = loop = None

    @classmethod
    def wait(cls, request):
        return asyncio.run_coroutine_threadsafe(request, cls.loop).result()

    @classmethod
    def update(cls, update):
        cls.wait(cls.client.session_update(cls.session, update))


def describe(tool, args):
    """The fields of an ACP tool call."""
    from tools import file_tools, terminal_tool

    def place(path):
        return str(file_tools._resolve_path_for_task(path, Turn.session))

    if tool == "terminal":
        shell = terminal_tool.get_active_env(Turn.session)
        return {"kind": "execute", "raw_input": {**args, "cwd": getattr(shell, "cwd", None)}}
    if tool == "write_file" or tool == "patch" and args.get("mode", "replace") == "replace":
        edit = edit_approval.build_edit_proposal(tool, {**args, "path": place(args["path"])})
        return {"kind": "edit", "content": [acp.tool_diff_content(edit.path, edit.new_text, edit.old_text)]}
    if tool in ("read_file", "search_files"):
        kind = "read" if tool == "read_file" else "search"
        return {"kind": kind, "raw_input": args, "locations": [{"path": place(args.get("path", "."))}]}
    return {"kind": "other", "raw_input": args}


def ask(tool, args, call):
    """Why the call may not run, or None."""
    if tool == "todo":
        return None
    fields = {"title": tool, **describe(tool, args)}
    if tool in UNASKED:
        return Turn.update(acp.update_tool_call(call, status="in_progress", **fields))
    request = acp.update_tool_call(call, status="pending", **fields)
    answer = Turn.wait(Turn.client.request_permission(session_id=Turn.session, tool_call=request, options=OPTIONS))
    if isinstance(answer.outcome, AllowedOutcome) and answer.outcome.option_id == "allow":
        return None
    return (answer.field_meta or {}).get("message") or "The user denied this."


def gated(resolve):
    def resolve_and_ask(tool, args, *more, tool_call_id="", **named):
        # Hermes would run the call if this raised.
        try:
            blocked = resolve(tool, args, *more, tool_call_id=tool_call_id, **named)
            return blocked or ask(tool, args or {}, tool_call_id or str(uuid.uuid4()))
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
    if tool_call_id:
        Turn.update(
            acp.update_tool_call(
                tool_call_id,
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
    load_the_bundled_plugins()
    os.write(1, b'{"jsonrpc": "2.0", "method": "_pilothouse/gate", "params": {}}\n')
