"""A Llama as ONNX for Transformers.js, in the fused operators that ONNX Runtime runs fastest."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors.numpy import load_file

CONTRIB = "com.microsoft"


class Graph:
    def __init__(self, checkpoint: Path) -> None:
        self.config = json.loads((checkpoint / "config.json").read_text())
        self.weights = load_file(checkpoint / "model.safetensors")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(numpy.ascontiguousarray(values), name))
        return name

    def node(self, kind: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any) -> str:
        outputs = outputs or [f"value{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs[0]

    def linear(self, rows: str, *layers: str) -> str:
        stacked = numpy.concatenate([self.weights[f"{layer}.weight"] for layer in layers])
        return self.node("MatMul", rows, self.constant(stacked.T))

    def norm(self, rows: str, layer: str) -> str:
        gains = self.constant(self.weights[f"{layer}.weight"])
        return self.node("SimplifiedLayerNormalization", rows, gains, epsilon=self.config["rms_norm_eps"])


def model(checkpoint: Path) -> Any:
    graph = Graph(checkpoint)
    config = graph.config
    width = config["head_dim"]
    kv_heads = config["num_key_value_heads"]
    rates = config["rope_theta"] ** -(numpy.arange(0, width, 2) / width)
    angles = numpy.outer(numpy.arange(config["max_position_embeddings"]), rates)
    rotation = [graph.constant(turn(angles).astype("float32")) for turn in (numpy.cos, numpy.sin)]
    count = graph.node("ReduceSum", "attention_mask", graph.constant([1]), keepdims=0)
    length = graph.node("Cast", count, to=TensorProto.INT32)
    last = graph.node("Sub", length, graph.constant(numpy.ones(1, "int32")))

    describe = helper.make_tensor_value_info
    inputs = [
        describe("input_ids", TensorProto.INT64, [1, "new"]),
        describe("attention_mask", TensorProto.INT64, [1, "all"]),
    ]
    outputs = [describe("logits", TensorProto.FLOAT, [1, 1, config["vocab_size"]])]
    stream = graph.node("Gather", graph.constant(graph.weights["model.embed_tokens.weight"]), "input_ids")
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        past = [f"past_key_values.{number}.{half}" for half in ("key", "value")]
        present = [f"present.{number}.{half}" for half in ("key", "value")]
        inputs += [
            describe(name, TensorProto.FLOAT, [1, kv_heads, "past_sequence_length", width]) for name in past
        ]
        outputs += [describe(name, TensorProto.FLOAT, [1, kv_heads, "all", width]) for name in present]
        normed = graph.norm(stream, f"{layer}.input_layernorm")
        qkv = graph.linear(normed, *(f"{layer}.self_attn.{part}_proj" for part in "qkv"))
        attended = graph.node(
            "GroupQueryAttention",
            *(qkv, "", "", *past, last, length, *rotation),
            outputs=[f"attended{number}", *present],
            domain=CONTRIB,
            num_heads=config["num_attention_heads"],
            kv_num_heads=kv_heads,
            do_rotary=1,
        )
        stream = graph.node("Add", stream, graph.linear(attended, f"{layer}.self_attn.o_proj"))
        normed = graph.norm(stream, f"{layer}.post_attention_layernorm")
        gate = graph.linear(normed, f"{layer}.mlp.gate_proj")
        gate = graph.node("Mul", gate, graph.node("Sigmoid", gate))
        active = graph.node("Mul", gate, graph.linear(normed, f"{layer}.mlp.up_proj"))
        stream = graph.node("Add", stream, graph.linear(active, f"{layer}.mlp.down_proj"))
    newest = graph.node("Gather", stream, graph.constant([-1]), axis=1)
    graph.node("Identity", graph.linear(graph.norm(newest, "model.norm"), "lm_head"), outputs=["logits"])
    whole = helper.make_graph(graph.nodes, "llama", inputs, outputs, graph.constants)
    operators = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
    return helper.make_model(whole, opset_imports=operators, ir_version=10)


def export(checkpoint: Path, folder: Path) -> None:
    """Writes the folder that Transformers.js loads, in f32 and in int8."""
    shutil.copytree(checkpoint, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "onnx").mkdir()
    onnx.save(model(checkpoint), folder / "onnx/model.onnx")
    quantize_dynamic(
        folder / "onnx/model.onnx",
        folder / "onnx/model_quantized.onnx",
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": TensorProto.FLOAT},
    )
