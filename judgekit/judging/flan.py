"""Flan-T5 on CTranslate2, without PyTorch: download, convert once, and ask yes or no."""

import hashlib
import json
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import platformdirs
from ctranslate2.specs import Activation, TransformerSpec
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from judgekit.files import digest
from judgekit.judging.backend import stopped

# The decoder only ever starts, then weighs yes against no, so it keeps just these tokens.
_ANSWER_TOKENS = ["<pad>", "</s>", "<unk>", "▁yes", "▁no"]


class Flan:
    def __init__(self, folder: Path, threads: int) -> None:
        self.weights = (folder / "weights.sha256").read_text(encoding="utf-8")[:12]
        self._tokenizer = _tokenizer(folder)
        self._model = ctranslate2.Translator(
            str(folder), compute_type="int8", inter_threads=threads, intra_threads=1
        )

    def tokens(self, text: str) -> list[str]:
        # A literal "</s>" in a judged text stays text, and nothing is ever cut off.
        encoding = self._tokenizer.encode(text, encode_special_tokens=True, truncation=None)
        return [self._tokenizer.id_to_token(token) for token in encoding.ids]

    def probability_of_yes(self, tokens: list[str]) -> float:
        # One at a time: in a batch, padding would let a case's neighbours nudge its result.
        [result] = self._model.translate_batch(
            [tokens],
            beam_size=1,
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=1,
            return_logits_vocab=True,
            return_end_token=True,
        )
        *_, yes, no = np.array(result.logits[0][0]).ravel()
        return float(1 / (1 + np.exp(no - yes)))


@cache
def load(source: str, stamp: str, threads: int) -> Flan:
    """`source` is a folder or a name on Hugging Face; `stamp` changes when a folder does."""
    folder = platformdirs.user_cache_path("judgekit") / "models" / digest(source, stamp)
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        original = Path(source) if Path(source).is_dir() else _download(source)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            temporary = Path(scratch, "model")
            try:
                _convert(original, temporary)
            except (SafetensorError, KeyError, TypeError, ValueError) as error:
                raise stopped(
                    f"{original} cannot be read as a Flan-T5 model ({error!r:.200}).",
                    "Download it again.",
                ) from None
            with suppress(OSError):  # Another process may have finished first.
                temporary.rename(folder)
    return Flan(folder, threads)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    print(f"Fetching {name} and preparing it. This happens once.", file=sys.stderr)
    try:
        wanted = ["config.json", "tokenizer.json", "model*.safetensors"]
        # A mirror can say that `main` is at a commit whose files it does not hold.
        commit = Path(hf_hub_download(name, "config.json")).parent.name
        return Path(snapshot_download(name, revision=commit, allow_patterns=wanted))
    except Exception as error:
        raise stopped(
            f"Cannot download {name} from Hugging Face ({type(error).__name__}).",
            "Check the name and the network, or give a folder that holds the model: local/FOLDER.",
        ) from None


def _tokenizer(folder: Path) -> Any:
    return Tokenizer.from_file(str(folder / "tokenizer.json")).compile()


def _convert(original: Path, target: Path) -> None:
    shards = sorted(original.glob("model*.safetensors"))
    if not (shards and all((original / f).is_file() for f in ("config.json", "tokenizer.json"))):
        raise stopped(
            f"{original} lacks a file.",
            "It needs config.json, tokenizer.json and model.safetensors.",
        )
    config = json.loads((original / "config.json").read_bytes())
    if (config.get("model_type"), config.get("tie_word_embeddings")) != ("t5", False):
        raise stopped(f"{original} is no Flan-T5.", "Serve other models through Ollama.")

    weights, checksum = {}, hashlib.sha256()
    for shard in shards:
        with safe_open(shard, framework="numpy") as tensors:
            for name in sorted(tensors.keys()):
                weights[name] = tensors.get_tensor(name)
                checksum.update(weights[name])
    tokenizer = _tokenizer(original)
    spec = _specification(config, weights, [tokenizer.token_to_id(t) for t in _ANSWER_TOKENS])
    known = [tokenizer.id_to_token(token) for token in range(tokenizer.get_vocab_size())]
    spare = [f"<spare_{row}>" for row in range(len(known), config["vocab_size"])]
    spec.register_source_vocabulary(known + spare)
    spec.register_target_vocabulary(_ANSWER_TOKENS)
    spec.config.bos_token = spec.config.decoder_start_token = "<pad>"
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    (target / "tokenizer.json").write_bytes((original / "tokenizer.json").read_bytes())
    (target / "weights.sha256").write_text(checksum.hexdigest(), encoding="utf-8")


def _specification(config: dict[str, Any], weights: dict[str, Any], answers: list[int]) -> Any:
    spec = TransformerSpec.from_config(
        (config["num_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        activation=Activation.GELUTanh,
        relative_attention_bias=True,
        ffn_glu=True,
        rms_norm=True,
    )
    spec.encoder.embeddings[0].weight = weights["shared.weight"]
    spec.decoder.embeddings.weight = weights["shared.weight"][answers]
    spec.decoder.projection.weight = weights["lm_head.weight"][answers]

    def fill_attention(attention: Any, prefix: str, kind: str, fused: tuple[str, ...]) -> None:
        attention.queries_scale = 1.0
        attention.layer_norm.gamma = weights[f"{prefix}.layer_norm.weight"]
        for linear, parts in zip(attention.linear, fused, strict=True):
            linear.weight = np.concatenate([weights[f"{prefix}.{kind}.{p}.weight"] for p in parts])

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.scale_embeddings = False
        stack.layer_norm.gamma = weights[f"{side}.final_layer_norm.weight"]
        # T5 learns one position bias, in its first layer, and uses it in all of them.
        bias = weights[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        reach = np.int32(config.get("relative_attention_max_distance", 128))
        for depth, layer in enumerate(stack.layer):
            block = f"{side}.block.{depth}.layer"
            fill_attention(layer.self_attention, f"{block}.0", "SelfAttention", ("qkv", "o"))
            layer.self_attention.relative_attention_bias = bias
            layer.self_attention.relative_attention_max_distance = reach
            if side == "decoder":
                fill_attention(layer.attention, f"{block}.1", "EncDecAttention", ("q", "kv", "o"))
            last = f"{block}.{2 if side == 'decoder' else 1}"
            layer.ffn.layer_norm.gamma = weights[f"{last}.layer_norm.weight"]
            for ours, theirs in (("0", "wi_0"), ("0_noact", "wi_1"), ("1", "wo")):
                linear = getattr(layer.ffn, f"linear_{ours}")
                linear.weight = weights[f"{last}.DenseReluDense.{theirs}.weight"]
    return spec
