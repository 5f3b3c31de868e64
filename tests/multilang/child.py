"""A bolt that speaks the protocol without an adapter. Each tuple is an order, and a text to obey it with."""

import fcntl
import json
import os
import sys
import time
from collections import deque


def send(**message):
    sys.stdout.write(json.dumps(message) + "\nend\n")
    sys.stdout.flush()


def read():
    lines = []
    while (line := sys.stdin.readline()) != "end\n":
        if not line:
            sys.exit(0)
        lines.append(line)
    return json.loads("".join(lines))


def emit(values, *anchors, **more):
    send(command="emit", tuple=values, anchors=anchors, need_task_ids=False, **more)


def is_first(name):
    """Whether no child has come here before, in any run."""
    try:
        os.mkdir(name)
    except FileExistsError:
        return False
    return True


def hang():
    time.sleep(300)


def obey(id, order, text):
    if order == "split":
        for word in text.split():
            emit([word], id)
    elif order == "unanchored":
        emit([text])
    elif order == "ask":
        send(command="emit", tuple=[text], anchors=[id])
        while not isinstance(message := read(), list):
            unread.append(message)
    elif order == "hold":
        held.append((id, text))
        return
    elif order == "release":
        emit([f"{len(held)} held"], id, *[other for other, _ in held])
        while held:
            other, its_text = held.pop()
            emit([its_text], other)
            send(command="ack", id=other)
    elif order == "fail":
        emit(["dropped"], id)
        if text:
            send(command="error", msg=text)
        send(command="fail", id=id)
        return
    elif order == "chatter":
        send(command="log", msg=text, level=1)
        send(command="metrics", name="seen", params=1)
        send(command="error", msg="not fatal")
        sys.stderr.write(text)
        emit([text], id)
    elif order == "setup":
        emit([json.dumps({**setup, "args": sys.argv[1:], "env": os.environ.get("GREETING")})], id)
    elif order == "pid":
        emit([str(os.getpid())], id)
    elif order == "print":
        print("last words", file=sys.stderr, flush=True)
        print(text.replace("ID", id), flush=True)
    elif order == "die":
        sys.exit("early words\n" + "." * 100_000 + "\nlast words")
    elif order == "die, leaving a child":
        if os.fork() == 0:
            hang()
        sys.exit("last words")
    elif order == "fail and die":
        send(command="fail", id=id)
        sys.exit("last words")
    elif order == "hang":
        print("last words", file=sys.stderr, flush=True)
        hang()
    elif order == "babble":
        while True:
            send(command="sync")
    elif order == "flood":
        while True:
            emit(["x" * (1 << 20)], id)
    elif order == "endless line":
        sys.stdout.write('{"msg": "')
        while True:
            sys.stdout.write("x" * (1 << 20))
    elif order == "ack first":
        send(command="ack", id=id)
        emit([text])
        return
    elif order.endswith(" once"):
        emit([text], id)
        if is_first(text):
            return obey(id, order.removesuffix(" once"), "oops")
    elif order == "lock":
        # The lock is free once this process and its own child are both gone.
        fcntl.flock(os.open("lock", os.O_RDWR | os.O_CREAT), fcntl.LOCK_SH)
        if os.fork() == 0:
            hang()
        os.symlink(setup["pidDir"], "locked")
        if text == "and hang":
            hang()
    else:
        raise ValueError(order)
    send(command="ack", id=id)


setup = read()
open(os.path.join(setup["pidDir"], str(os.getpid())), "w").close()
send(pid=os.getpid())
unread, held = deque(), []
while True:
    message = unread.popleft() if unread else read()
    if message["stream"] == "__heartbeat":
        send(command="sync")
    elif "--mirror" in sys.argv:
        emit([json.dumps(message["tuple"])], message["id"])
        send(command="ack", id=message["id"])
    elif "--echo" in sys.argv:
        emit(message["tuple"], message["id"])
        send(command="ack", id=message["id"])
    else:
        obey(message["id"], *message["tuple"])
