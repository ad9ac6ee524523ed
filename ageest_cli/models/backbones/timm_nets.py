"""Any of timm's nets as a trunk."""

from functools import partial
from typing import Any, cast

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor

from ageest_cli.errors import UserError
from ageest_cli.models.backbones.trunk import Backbone, Trunk


class TimmTrunk(Trunk):
    def __init__(self, name: str, input_size: int, pretrained: bool, **options: Any) -> None:
        super().__init__()
        published = _published(name)
        if published.fixed_input_size:
            options["img_size"] = input_size
        try:
            self.net: Any = timm.create_model(name, pretrained, num_classes=0, **options)
        except (OSError, RuntimeError) as error:
            if not pretrained:
                raise
            raise UserError(
                f"The weights of {name} could not be downloaded from huggingface.co; "
                "check the network, or pass --init random."
            ) from error
        self.mean, self.std = tuple(published.mean), tuple(published.std)
        self.has_tokens = isinstance(self.net, VisionTransformer)
        self.width = cast(int, self.net.head_hidden_size) * (2 if self.has_tokens else 1)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.net.forward_features(pixels)
        pooled = self.net.forward_head(features, pre_logits=True)
        if not self.has_tokens:
            return pooled
        # The patches keep the skin's texture, which the summary token mostly drops.
        return torch.cat([pooled, features[:, self.net.num_prefix_tokens :].mean(1)], 1)


class TwoDepthTrunk(TimmTrunk):
    """A transformer read after its last block and at three quarters of its depth.

    The earlier tokens hold detail that the last ones have abstracted away, and that a frozen trunk
    can't learn to keep.
    """

    def __init__(self, name: str, input_size: int, pretrained: bool, **options: Any) -> None:
        super().__init__(name, input_size, pretrained, **options)
        self.width *= 2

    def forward(self, pixels: Tensor) -> Tensor:
        depth = len(self.net.blocks)
        depths = self.net.forward_intermediates(
            pixels,
            indices=[depth * 3 // 4 - 1, depth - 1],
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        parts = [part for patches, prefix in depths for part in (prefix[:, 0], patches.mean(1))]
        return torch.cat(parts, 1)


def _published(name: str) -> Any:
    return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()


def is_timm_name(name: str) -> bool:
    return timm.is_model(name) and ("." not in name or name in timm.list_pretrained())


def timm_backbone(name: str, **fields: Any) -> Backbone:
    """The backbone of this timm name. `fields` override its defaults."""
    published = _published(name)
    defaults: dict[str, Any] = {
        "build": partial(TimmTrunk, name),
        "input_size": published.input_size[-1],
        "takes_any_size": not published.fixed_input_size,
    }
    if not published.has_weights:
        defaults["pretrained_on"] = None
    elif "in1k" not in (published.tag or ""):
        defaults["pretrained_on"] = (f"{name} weights", published.license or "see their publisher")
    return Backbone(**defaults | fields)


def clip_backbone(name: str, trunk: type[TimmTrunk] = TimmTrunk) -> Backbone:
    """One of OpenAI's CLIP image encoders, which are published under open_clip's file name."""
    source = {"hf_hub_filename": "open_clip_pytorch_model.bin"}  # timm takes its safetensors twin
    return timm_backbone(
        name,
        build=partial(trunk, name, pretrained_cfg_overlay=source),
        standardised=trunk is TwoDepthTrunk,
        pretrained_on=("CLIP (OpenAI)", "MIT; its web photos are unpublished"),
    )
