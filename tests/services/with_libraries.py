"""Each library receives a message and a press, acknowledges them, posts, edits, fetches a file, and meets a 429 and a bad token."""
import asyncio
import json
import queue
import threading
import time
import urllib.request

import double

FILE = [{"kind": "file", "name": "a.txt", "hex": "6869"}]


def order(service, **command):
    with service.changed:
        return service.command(command)


def settle(service):
    deadline = time.monotonic() + 20
    while order(service)["unacknowledged"]:
        assert time.monotonic() < deadline, "no acknowledgement was understood"
        time.sleep(0.05)


def refusal(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def start(name):
    service = double.start(name)
    service.pace = 0
    return service, f"http://{service.host}"


def telegram():
    from telegram import Bot, InlineKeyboardButton, InlineKeyboardMarkup, error
    service, url = start("telegram")
    bot, run = Bot("first", base_url=f"{url}/bot", base_file_url=f"{url}/file/bot"), asyncio.new_event_loop().run_until_complete
    run(bot.initialize())
    order(service, say="hello", files=FILE)
    update, = run(bot.get_updates(timeout=1))
    assert (update.message.caption, update.message.from_user.id, bot.username) == ("hello", 7, "pilot_bot")
    assert run(run(update.message.document.get_file()).download_as_bytearray()) == b"hi"
    sent = run(bot.send_message(7, "asks", reply_markup=InlineKeyboardMarkup([[InlineKeyboardButton("Approve", callback_data="/approve a1")]])))
    order(service, press="Approve")
    update, = run(bot.get_updates(offset=update.update_id + 1))
    assert update.callback_query.data == "/approve a1" and run(update.callback_query.answer())
    assert not run(bot.get_updates(offset=update.update_id + 1)) and run(sent.edit_text("done")).text == "done"
    order(service, faults=["throttle"])
    refusal(error.RetryAfter, lambda: run(bot.send_message(7, "x")))
    order(service, token="second")
    refusal(error.InvalidToken, lambda: run(bot.get_me()))


def slack():
    from slack_sdk import WebClient, errors
    from slack_sdk.models.blocks import Block
    from slack_sdk.socket_mode import SocketModeClient
    from slack_sdk.socket_mode.response import SocketModeResponse
    service, url = start("slack")
    web, heard = WebClient("xoxb-first", base_url=f"{url}/api/"), queue.Queue()
    client = SocketModeClient("xapp-first", web_client=web)
    client.socket_mode_request_listeners.append(lambda _, request: (client.send_socket_mode_response(SocketModeResponse(request.envelope_id)), heard.put(request)))
    client.connect()
    order(service, say="a < b", files=FILE)
    event = heard.get(timeout=20).payload["event"]
    assert (event["text"], event["user"], web.auth_test()["user_id"]) == ("a &lt; b", "7", "UBOT")
    assert urllib.request.urlopen(urllib.request.Request(event["files"][0]["url_private"], headers={"Authorization": "Bearer xoxb-first"})).read() == b"hi"
    button = {"type": "button", "text": {"type": "plain_text", "text": "Approve"}, "action_id": "Approve", "value": "/approve a1"}
    sent = web.chat_postMessage(channel="D7", text="asks", blocks=Block.parse_all([{"type": "actions", "elements": [button]}]))
    assert heard.get(timeout=20).payload["event"]["bot_id"]
    order(service, press="Approve")
    assert heard.get(timeout=20).payload["actions"][0]["value"] == "/approve a1" and web.chat_update(channel="D7", ts=sent["ts"], text="done")["ok"]
    settle(service)
    client.close()
    order(service, faults=["throttle"])
    assert refusal(errors.SlackApiError, lambda: web.chat_postMessage(channel="D7", text="x")).response.headers["Retry-After"] == "2"
    order(service, token="second")
    assert refusal(errors.SlackApiError, web.auth_test).response["error"] == "invalid_auth"


def feishu():
    asyncio.set_event_loop(asyncio.new_event_loop())
    import lark_oapi as lark
    from lark_oapi.api.im import v1
    service, url = start("feishu")
    app, heard = ("cli_0123456789abcdef", "secret"), queue.Queue()
    events = lark.EventDispatcherHandler.builder("", "").register_p2_im_message_receive_v1(heard.put).register_p2_im_message_recalled_v1(heard.put)
    listener = lark.ws.Client(*app, event_handler=events.register_p2_card_action_trigger(heard.put).build(), domain=url, log_level=lark.LogLevel.ERROR)
    threading.Thread(target=listener.start, daemon=True).start()
    messages = lark.Client.builder().app_id(app[0]).app_secret(app[1]).domain(url).build().im.v1
    said = order(service, say="long " * 1000)["said"]
    event = heard.get(timeout=20).event
    assert (json.loads(event.message.content)["text"], event.sender.sender_id.open_id) == ("long " * 1000, "7")
    order(service, say="", files=FILE)
    key = json.loads(heard.get(timeout=20).event.message.content)["file_key"]
    assert messages.message_resource.get(v1.GetMessageResourceRequest.builder().message_id(said).file_key(key).type("file").build()).file.read() == b"hi"
    button = {"tag": "button", "text": {"tag": "plain_text", "content": "Approve"}, "behaviors": [{"type": "callback", "value": {"command": "/approve a1"}}]}
    card = json.dumps({"schema": "2.0", "body": {"elements": [button]}})
    body = v1.CreateMessageRequestBody.builder().receive_id("oc_7").msg_type("interactive").content(card).uuid("1").build()
    create = lambda: messages.message.create(v1.CreateMessageRequest.builder().receive_id_type("chat_id").request_body(body).build())
    posted = create().data.message_id
    assert messages.message.patch(v1.PatchMessageRequest.builder().message_id(posted).request_body(v1.PatchMessageRequestBody.builder().content(card).build()).build()).success()
    order(service, press="Approve")
    assert heard.get(timeout=20).event.action.value == {"command": "/approve a1"}
    order(service, withdraw=said)
    assert heard.get(timeout=20).event.message_id == said
    settle(service)
    order(service, faults=["throttle"])
    assert create().code == 99991400
    service.token = "second"
    assert create().code == 99991663


for check in (telegram, slack, feishu):
    check()
    print(f"{check.__name__}: the library and the double agree")
