"""The registry of backbones. Any other name is looked up in timm."""

from ageest_cli.errors import UsageError
from ageest_cli.models.backbones.shallow_nets import LeviHassner, MultiBranch, shallow_backbone
from ageest_cli.models.backbones.timm_nets import (
    TwoDepthTrunk,
    clip_backbone,
    is_timm_name,
    timm_backbone,
)
from ageest_cli.models.backbones.torchvision_nets import GoogLeNet, Vgg16
from ageest_cli.models.backbones.trunk import Backbone

_CLIP_LARGE = "vit_large_patch14_clip_quickgelu_224.openai"

BACKBONES: dict[str, Backbone] = {
    "mobilenet_v2": timm_backbone("mobilenetv2_100.ra_in1k", input_size=227),
    "vgg16": Backbone(Vgg16, input_size=227),
    "googlenet": Backbone(GoogLeNet, input_size=227),
    "resnet50_v2": timm_backbone("resnetv2_50.a1h_in1k", input_size=227),
    "resnet50": timm_backbone("resnet50.a1_in1k", input_size=227),
    "levi_hassner": shallow_backbone(LeviHassner, dense=(512, 512)),
    "multibranch": shallow_backbone(MultiBranch, dense=(1024, 768)),
    "mobilenet_v4": timm_backbone("mobilenetv4_conv_small.e2400_r224_in1k", input_size=128),
    "clip_large": clip_backbone(_CLIP_LARGE),
    "clip_large_frozen": clip_backbone(_CLIP_LARGE, TwoDepthTrunk),
    "clip_base_frozen": clip_backbone("vit_base_patch16_clip_quickgelu_224.openai", TwoDepthTrunk),
}


def find_backbone(name: str) -> Backbone:
    if name in BACKBONES:
        return BACKBONES[name]
    if is_timm_name(name):
        return timm_backbone(name)
    raise UsageError(
        f"There is no backbone {name!r}; use one of {', '.join(BACKBONES)}, or a timm model's name."
    )
