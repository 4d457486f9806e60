"""An agent's policy as part of an ONNX graph."""

from typing import Any

from hornbeam._networks.layers import split_layers
from hornbeam.export._graph import Graph, Outputs, Value


def add_agent(agent: Any, graph: Graph, X: str) -> Outputs:
    policy = agent._policy()
    centred = graph.apply("Sub", X, policy.centres)
    values = graph.apply("Mul", centred, policy.factors)
    layers = split_layers(policy.network.parameters(), policy.network.shapes)
    for layer, (weights, biases) in enumerate(zip(*layers, strict=True)):
        if layer > 0:
            values = graph.apply("Relu", values)
        values = graph.apply("Add", graph.apply("MatMul", values, weights), biases)
    return {
        "action": graph.label(agent.actions_, values),
        "q_values": Value(graph.apply("Mul", values, policy.value_unit), len(agent.actions_)),
    }
