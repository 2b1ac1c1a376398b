"""Weights that are published apart, and that transformers joins by rows as it loads them.

It cannot do so in a checkpoint that has packed weights, so such a checkpoint stores them joined.
"""

from ._model import Rows, Shape, Tensor, Tensors

Joins = dict[str, list[str]]  # by the name of a joined weight, its members in order


def joined_shape(members: list[Tensor]) -> Shape:
    return (sum(member.shape[0] for member in members), *members[0].shape[1:])


def share_source(tensors: Tensors, joins: Joins) -> None:
    """Makes each member its rows of the joined weight, so that both forms are one model."""
    for joined, names in joins.items():
        members = [tensors[name] for name in names]
        if any(member.packing or member.values for member in members):
            continue
        start = 0
        for member in members:
            member.rows = Rows(joined, joined_shape(members), start)
            start += member.shape[0]


def join(tensors: Tensors, joins: Joins, model_type: str) -> None:
    """Engines take a joined linear layer too, but joined convolutions only for OLMo."""
    for joined, names in joins.items():
        if len(tensors[names[0]].shape) == 2 or model_type == "olmo_hybrid":
            members = [tensors.pop(name) for name in names]
            tensors[joined] = Tensor(joined_shape(members), members[0].dtype)
