"""The inputs of map and mask_map, made from what detection models and data sets give."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._errors import Error
from ._image_lists import ImageList, Masks, is_image_list, of_each_image
from ._log import warn
from ._options import plain_words
from ._positions import sample_count, some_samples
from ._result import Provenance
from ._tensors import Ragged, is_torch

_SIDES = ("prediction", "target")
_COMMON = ("prediction_score", "prediction_label", "target_label", "target_crowd", "target_area")
_OF_MASKS = [f"{side}_{form}" for side in _SIDES for form in ("mask", "rle", "counts", "polygons")]
_INPUTS = {"map": (*_SIDES, *_COMMON), "mask_map": (*_COMMON, *_OF_MASKS, "image_size")}
_BY_PREDICTION = "the masks of prediction"
# In so many photographs, some object comes close to the lower or the right border.
_ENOUGH_IMAGES = 20
_NAMES = re.compile(r"\b(?:(?:coco|mask|segm)?map|meanaverageprecision)\b")


@functools.lru_cache
def may_detect(metrics: str) -> bool:
    """False if the text names neither metric. Only the library knows whether a word is a name or a label."""
    return _NAMES.search(plain_words(metrics)) is not None


def with_box_format(metrics: str, defaults: Mapping[str, object]) -> dict[str, object] | None:
    """`defaults` with the format into which boxes will be converted, unless the caller has stated one."""
    others = {name: value for name, value in defaults.items() if value is not None or name != "box_format"}
    return None if "boxformat" in plain_words(" ".join([metrics, *others])) else {**others, "box_format": "xywh"}


class Detection:
    """What a session's detection metrics read."""

    def __init__(self, provenance: Provenance, format_is_stated: bool, warns: bool) -> None:
        self._read: set[str] = set()
        self._formats: set[str] = set()
        self._needs_format: str | None = None
        self._format_is_stated, self._warns = format_is_stated, warns
        self._renames_boxes = False
        # Of the images whose size only the predicted masks tell: how many, and the most of a side that a polygon spans.
        self._unsized, self._reach = 0, 0.0
        for label, metric in provenance.metrics.items():
            options = provenance.options[label]
            self._read.update(name for name in _INPUTS.get(metric, ()) if options.get(name, name) == name)
            if metric == "map":
                self._formats.add(options["box_format"])
                self._needs_format = None if format_is_stated else label
                self._renames_boxes |= any(options.get(side, side) != side for side in _SIDES)

    def completed(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """`inputs` with an element of `image_size` for each image, and with the targets' `image_id` as `id`."""
        inputs = dict(inputs)
        if not (sides := self._sides(inputs)):
            return inputs
        if inputs.get("image_size") is not None:
            sizes = _as_sizes("image_size", inputs["image_size"])
            inputs["image_size"] = np.tile(sizes, (len(inputs[sides[0]]), 1)) if sizes.ndim == 1 else sizes
        if "target" in sides and inputs.get("id") is None:
            # Those of records can't serve, as an image with no object has no record.
            ids = of_each_image(inputs["target"], "image_id", in_records=False)
            if any(one is not None for one in ids):
                if None in ids:
                    raise Error(
                        f'target (sample {ids.index(None)}) has no "image_id"; give all images one, or pass id='
                    )
                inputs["id"] = ids
        return inputs

    def batches(self, inputs: dict[str, Any], kept: set[str]) -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
        """The batch, or each image of it if masks are dense: those differ in size, and are read where they are.

        Each comes as its first image's place, the library's inputs, and the caller's. Other metrics read those `kept`.
        """
        sides = self._sides(inputs)
        if self._needs_format is not None and (len(sides) != len(_SIDES) or self._renames_boxes):
            raise Error(
                f"{self._needs_format}: say how boxes are given, in pixels: box_format=xyxy (corners), xywh (corner "
                "and size, as in COCO's files) or cxcywh (centre and size); or pass as prediction and target a list "
                "with a dictionary, or a list of COCO records, for each image"
            )
        if not sides:
            yield 0, inputs, inputs
            return
        count = _image_count(inputs, sides)
        lists = [ImageList(side, inputs[side]) for side in sides]
        own = {name: values for images in lists for name, values in self._columns(images, lists).items()}
        masks = {images.name: images.masks() for images in lists if f"{images.name}_mask" in self._read}
        own |= {f"{side}_{form}": rows for side, one in masks.items() for form, rows in one.encoded.items()}
        if twice := own.keys() & inputs.keys() - set(sides):
            raise Error(f"the batch has {min(twice)} as an input and in the images' own lists; leave one out")
        if masks:
            own["image_size"], reaches = _image_sizes(inputs, masks, count)
            self._doubt_sizes(reaches)
        others = {name: value for name, value in inputs.items() if name in kept or name not in (*sides, "image_size")}
        flat = others | {name: values for name, values in own.items() if name in self._read}
        dense = {f"{side}_mask": {at: m for at, m in one.dense.items() if m.shape[0]} for side, one in masks.items()}
        if not any(dense.values()):
            yield 0, flat, inputs
            return
        for at in range(count):
            of_image = {
                name: Ragged(one[at], np.array([0, one[at].shape[0]])) for name, one in dense.items() if at in one
            }
            yield at, some_samples(flat, at, at + 1) | of_image, some_samples(inputs, at, at + 1) if kept else inputs

    def _sides(self, inputs: Mapping[str, Any]) -> list[str]:
        """Those of prediction and target that are lists of images."""
        sides = [side for side in _SIDES if f"{side}_label" in self._read]
        for side in sides:
            if isinstance(inputs.get(side), Mapping):
                raise Error(f"{side} is one dictionary, but a list with a dictionary for each image is expected")
        return [side for side in sides if is_image_list(inputs.get(side), f"{side}_label" in inputs)]

    def _columns(self, images: ImageList, all_lists: list[ImageList]) -> dict[str, Ragged]:
        side, columns = images.name, {}
        if side in self._read:
            columns[side] = self._boxes(images, all_lists)
        columns[f"{side}_label"] = images.column("labels")
        if side == "prediction":
            columns["prediction_score"] = images.column("scores")
        if side == "target" and "target_crowd" in self._read:
            columns["target_crowd"] = images.column("iscrowd", 0)
        if side == "target" and "target_area" in self._read:
            columns["target_area"] = images.areas()
        return {name: Ragged(values, images.offsets) for name, values in columns.items() if values is not None}

    def _boxes(self, images: ImageList, all_lists: list[ImageList]) -> Any:
        if len(self._formats) > 1:
            raise Error(f"the metrics differ in box_format, but {images.name} has one; state it once, for all of them")
        (wanted,) = self._formats
        given = images.own_box_format() or (wanted if self._format_is_stated else "xyxy")
        if self._format_is_stated and all(one.offsets[-1] for one in all_lists):
            self._doubt_format(wanted, {one.has_dictionaries for one in all_lists})
        return _converted(images.column("boxes"), given, wanted)

    def _doubt_sizes(self, reaches: list[float]) -> None:
        """Masks that were not scaled back are mostly larger than the image, so every polygon fits them."""
        if self._unsized >= _ENOUGH_IMAGES:
            return
        self._unsized, self._reach = self._unsized + len(reaches), max([self._reach, *reaches])
        if self._unsized >= _ENOUGH_IMAGES and self._reach < 0.9:
            warn(
                f"in {self._unsized} images, no polygon of the target reaches past {self._reach:.0%} of the predicted "
                "masks' height or width. If those masks are larger than the images, the figures are wrong: resize "
                "them. Pass image_size to have that checked"
            )

    def _doubt_format(self, stated: str, has_dictionaries: set[bool]) -> None:
        """Where box_format may well have been meant for something that it does not apply to."""
        if self._warns and has_dictionaries == ({True, False} if stated == "xywh" else {False}):
            self._warns = False
            warn(
                f'box_format={stated} applies to the "boxes" of dictionaries, and the "bbox" of a COCO record is '
                "always xywh. Leave box_format out for torchvision's dictionaries, which are xyxy, and for records"
            )


def _image_count(inputs: Mapping[str, Any], sides: list[str]) -> int:
    """Also checks that the inputs are of the same images."""
    if (count := sample_count(inputs)) is None:
        lengths = {name: sample_count({name: value}) for name, value in inputs.items() if value is not None}
        found = ", ".join(f"{name} has {length or 'none'}" for name, length in lengths.items())
        raise Error(f"every input needs an element for each image, also for one with no object, but {found}")
    ids = [of_each_image(inputs[side], "image_id", in_records=True) for side in sides]
    for at, (predicted, real) in enumerate(zip(ids[0], ids[-1], strict=True)):
        if predicted is not None and real is not None and str(predicted) != str(real):
            raise Error(
                f"prediction (sample {at}) has the image_id {predicted!r}, but its target has {real!r}; list both in "
                "the same order, with an empty list for an image that has no record"
            )
    return count


def _converted(boxes: Any, given: str, wanted: str) -> Any:
    """On the way to xywh, the arithmetic is the library's own."""
    if given == wanted:
        return boxes
    boxes = boxes.astype(np.float64)
    x, y, third, fourth = boxes.T
    with np.errstate(invalid="ignore", over="ignore"):  # The library names a coordinate that is not finite.
        for start, size in ((x, third), (y, fourth)):
            if given == "xyxy":
                size -= start
            elif given == "cxcywh":
                start -= size / 2
            if wanted == "xyxy":
                size += start
            elif wanted == "cxcywh":
                start += size / 2
    return boxes


def _as_sizes(name: str, value: Any) -> Any:
    rows = value if isinstance(value, (list, tuple)) else [value]
    try:
        sizes = np.array([row.tolist() if is_torch(row) else row for row in rows], np.float64)
    except (TypeError, ValueError):
        sizes = np.empty((0, 0, 0, 0))
    sizes = sizes if rows is value else sizes[0]
    if sizes.ndim not in (1, 2) or sizes.shape[-1] != 2:
        raise Error(f"{name} must be [height, width], once for all images or once for each")
    return sizes


def _image_sizes(inputs: Mapping[str, Any], masks: Mapping[str, Masks], count: int) -> tuple[Any, list[float]]:
    """Each image's [height, width], or zeros where nothing tells or needs it; and what `_size_polygons` gives."""
    sources = {"image_size": inputs.get("image_size")}
    for side in masks:
        own = of_each_image(inputs[side], "image_size", in_records=True)
        if any(one is not None for one in own):
            name = f'the "image_size" of {side}'
            sources[name] = _as_sizes(name, [(0, 0) if one is None else one for one in own])
    sources |= {f"the masks of {side}": masks[side].sizes for side in reversed(_SIDES) if side in masks}
    sizes, told_by = np.zeros((count, 2)), np.full(count, "", object)
    for name, told in sources.items():
        if told is None or not (tells := told.any(axis=1)).any():
            continue
        if (differs := tells & sizes.any(axis=1) & (told != sizes).any(axis=1)).any():
            at = differs.argmax()
            raise Error(
                f"sample {at} has {_shown(sizes[at])} pixels by {told_by[at]}, but {_shown(told[at])} by {name}; "
                "resize the predicted masks to the image, whose size is [height, width]"
            )
        tells &= ~sizes.any(axis=1)
        sizes[tells], told_by[tells] = told[tells], name
    has_both = "target" in masks and "prediction" in masks
    return sizes, _size_polygons(sizes, told_by, masks["prediction"], masks["target"]) if has_both else []


def _size_polygons(sizes: Any, told_by: Any, predicted: Masks, real: Masks) -> list[float]:
    """True polygons may go by the size of the predicted masks, if they fit it. Gives the share that they span."""
    for at, masks in predicted.dense.items():
        if not told_by[at] and real.reach[at].any() and len(masks.shape) > 2:
            sizes[at], told_by[at] = tuple(masks.shape[-2:]), _BY_PREDICTION
    allowed = 1.1 * sizes + 3  # Polygons that were drawn by hand may pass the border a little.
    unsized = (told_by == _BY_PREDICTION) & real.reach.any(axis=1)
    if (outside := unsized & (real.reach > allowed).any(axis=1)).any():
        at = outside.argmax()
        raise Error(
            f"target (sample {at}) has polygons that reach over {_shown(np.ceil(real.reach[at]))} pixels, but the "
            f"predicted masks have {_shown(sizes[at])}; resize those to the image, or if that is its size, "
            "pass image_size"
        )
    return [*(real.reach[unsized] / np.maximum(sizes[unsized], 1)).max(axis=1)]


def _shown(size: Any) -> str:
    return f"{size[0]:g} x {size[1]:g}"
