"""The same PettingZoo game, offered only one turn at a time."""

from pettingzoo.utils import parallel_to_aec

from support.standard import Echo


def env():
    return parallel_to_aec(Echo())
