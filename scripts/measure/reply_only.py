"""A server that takes a trainer's flags, but answers every step with the same zeros. No trainer can be faster."""

import argparse
from queue import SimpleQueue

from sparring_envs.connection import Connection
from sparring_envs.launch import Launch
from sparring_envs.wire import schema
from sparring_envs.wire.encode import GOODBYE, encode_reply


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--env")
    parser.add_argument("--base-port", type=int)
    parser.add_argument("--num-envs", type=int)
    parser.add_argument("--env-args", nargs=argparse.REMAINDER)
    options, inbox = parser.parse_known_args()[0], SimpleQueue()
    launch = Launch([options.env], additional_args=options.env_args)
    connections = [Connection(launch, options.base_port + index, inbox) for index in range(options.num_envs)]
    games, replies = {connection.server: connection for connection in connections}, {}
    while (call := inbox.get()).request != GOODBYE:
        if call.server in replies:
            call.replies.put(replies[call.server])
        elif records := (game := games[call.server]).receive(call):
            zeros = {name: game.specs[name].action_spec.empty_action(len(each.done)) for name, each in records.items()}
            replies[call.server] = encode_reply(schema.STEP, zeros, b"")
            game.step(zeros)
        elif records is not None:
            game.reset()
    for connection in connections:
        connection.close(5)


if __name__ == "__main__":
    main()
