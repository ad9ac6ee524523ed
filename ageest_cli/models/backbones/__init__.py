"""The registry of backbones. Any other name is looked up in timm."""

from ageest_cli.errors import UsageError
from ageest_cli.models.backbones.timm_nets import clip_backbone, is_timm_name, timm_backbone
from ageest_cli.models.backbones.trunk import Backbone

BACKBONES: dict[str, Backbone] = {
    "mobilenet_v2": timm_backbone("mobilenetv2_100.ra_in1k", input_size=227),
    "mobilenet_v4": timm_backbone("mobilenetv4_conv_small.e2400_r224_in1k", input_size=128),
    "clip_base": clip_backbone("vit_base_patch16_clip_quickgelu_224.openai"),
    "clip_large": clip_backbone("vit_large_patch14_clip_quickgelu_224.openai"),
}


def find_backbone(name: str) -> Backbone:
    if name in BACKBONES:
        return BACKBONES[name]
    if is_timm_name(name):
        return timm_backbone(name)
    raise UsageError(
        f"There is no backbone {name!r}; use one of {', '.join(BACKBONES)}, or a timm model's name."
    )
