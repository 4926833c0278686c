"""map and mask_map from torchvision's dictionaries and from COCO's records, against pycocotools."""

import enum
import functools
import pickle
import re

import detection
import instances
import lightning
import numpy as np
import pytest
import torch
from instances import code_of, dictionaries
from lightning_ranks import QUIET
from logs import logged
from process_groups import number_after, output_of
from torch.utils.data import DataLoader
from trials import assert_close

import ddpeval
import ddpeval.lightning

BOTH = "map, mask_map"
OPTIONS = {"num_classes": instances.CLASSES, "mask_threshold": 0.5}


@functools.cache
def seeded(seed):
    images = instances.scenes(seed, 23)
    images[0][1], images[1][2] = [], []  # An image with no detection, and one with no object.
    return *images, instances.pycocotools(*images)


def assert_figures(result, expected):
    for name, value in expected.items():
        assert_close(result[name], value)


def from_mask_rcnn(records, sizes):
    images = [{key: torch.from_numpy(value) for key, value in one.items()} for one in dictionaries(records, sizes)]
    for image in images:
        noise = torch.rand(image["masks"].shape, generator=torch.Generator().manual_seed(0))
        image["masks"] = (0.51 * image["masks"] + 0.49 * noise)[:, None].requires_grad_()
        image.setdefault("scores", torch.zeros(0))
    return images


def from_a_data_set(records, sizes):
    """With ids like COCO's, and no more than that for an image with no object."""
    images = [{key: torch.from_numpy(value) for key, value in one.items()} for one in dictionaries(records, sizes)]
    return [
        (one if len(one["labels"]) else {}) | {"image_id": torch.tensor([1000 + 7 * at])}
        for at, one in enumerate(images)
    ]


def with_codes(records, sizes):
    return [image | {"masks": [*map(code_of, image["masks"])]} for image in dictionaries(records, sizes)]


def as_records(records, sizes):
    return records


def as_annotations(records, sizes):
    return [{"image_id": f"{at:03}.jpg", "annotations": own} for at, own in enumerate(records)]


def with_sizes(records, sizes):
    return [{"annotations": own, "image_size": size} for own, size in zip(records, sizes, strict=True)]


def one_batch(comm, metrics=BOTH, options=OPTIONS, **inputs):
    with ddpeval.begin(comm, metrics, **options) as session:
        session.update(inputs)
        return session.finish()


@pytest.mark.parametrize("target_form", [as_records, as_annotations, from_a_data_set, with_codes])
@pytest.mark.parametrize("prediction_form", [as_records, from_mask_rcnn, with_codes])
def test_every_pair_of_forms_gives_pycocotools_figures(alone, prediction_form, target_form):
    predictions, targets, sizes, expected = seeded(0)
    predictions, targets = prediction_form(predictions, sizes), target_form(targets, sizes)
    with ddpeval.begin(alone, BOTH, threads=2, **OPTIONS) as session:
        for begin, end in [(0, 1), (1, 2), (2, 2), (2, 9), (9, 23)]:
            session.update(predictions[begin:end], targets[begin:end], image_size=np.array(sizes)[begin:end])
        assert_figures(session.finish(), expected)


@pytest.mark.parametrize("seed", range(1, 5))
def test_records_on_several_ranks_with_copies_give_pycocotools_figures(ranks, seed):
    predictions, targets, sizes, expected = seeded(seed)
    inputs = {"prediction": predictions, "target": targets, "image_size": sizes, "id": range(23)}
    shares = np.array_split(np.random.default_rng(seed).permutation(np.r_[:23, :4]), seed)
    shards = [
        [{name: [values[at] for at in rows] for name, values in inputs.items()} for rows in np.array_split(share, 3)]
        for share in shares
    ]
    assert_figures(ranks.evaluate(BOTH, shards, dataset_size=23, **OPTIONS), expected)


def test_regions_of_real_pictures_give_pycocotools_figures(alone):
    predictions, targets, sizes = instances.pictures()
    expected = instances.pycocotools(predictions, targets, sizes)
    assert sum(map(len, targets)) > 50 and 0.2 < expected["mask_map"] < 0.9
    for given in (predictions, dictionaries(predictions, sizes)):
        assert_figures(one_batch(alone, prediction=given, target=targets), expected)


def test_an_image_may_carry_its_own_size_and_one_size_may_serve_for_all(alone):
    predictions, targets, sizes, expected = seeded(0)
    assert_figures(one_batch(alone, prediction=predictions, target=with_sizes(targets, sizes)), expected)
    square = [{"segmentation": [[1, 1, 3, 1, 3, 3, 1, 3]], "category_id": 0, "score": 1}]
    for count in (1, 2, 3):
        lists = {"prediction": [square] * count, "target": [square] * count}
        assert one_batch(alone, "mask_map", image_size=(4, 5), **lists)["mask_map"] == 1


class BoundingBoxes(torch.Tensor):
    """A stand-in for torchvision's, which has its format as a member of an enum."""

    format = enum.Enum("BoundingBoxFormat", "CXCYWH").CXCYWH


def test_box_format_is_that_of_dictionaries_unless_their_boxes_know_their_own(alone):
    predictions, targets, sizes, expected = seeded(0)
    expected = {name: value for name, value in expected.items() if name.startswith("map")}

    def centred(images, wrap=lambda boxes: boxes):
        pairs = [(image, image["boxes"][:, :2], image["boxes"][:, 2:]) for image in dictionaries(images, sizes)]
        return [image | {"boxes": wrap(np.c_[(low + high) / 2, high - low])} for image, low, high in pairs]

    knowing = centred(targets, lambda boxes: torch.from_numpy(boxes).as_subclass(BoundingBoxes))
    with logged() as lines:
        for metric, predicted, real in [
            ("map(box_format=cxcywh)", centred(predictions), centred(targets)),
            ("map(box_format=cxcywh)", centred(predictions), targets),
            ("map(box_format=xyxy)", dictionaries(predictions, sizes), targets),
            ("map(box_format=xywh)", predictions, targets),
            ("map", dictionaries(predictions, sizes), knowing),
        ]:
            assert_figures(one_batch(alone, metric, prediction=predicted, target=real), expected)
        assert not any("box_format" in line for line in lines)
        assert_figures(one_batch(alone, "map(box_format=xyxy)", prediction=predictions, target=targets), expected)
        one_batch(alone, "map(box_format=xywh)", prediction=dictionaries(predictions, sizes), target=targets)
        assert sum("Leave box_format out" in line for line in lines) == 2


def test_other_inputs_and_functions_go_with_their_images_when_dense_masks_split_a_batch(alone):
    predictions, targets, sizes, expected = seeded(0)
    count = ddpeval.from_samples(lambda images: [len(image["labels"]) for image in images], "prediction")
    metrics = {"mask_map": "mask_map(by=group)", "found": count, "loss": "mean(input=loss)"}
    inputs = {
        "prediction": dictionaries(predictions, sizes),
        "target": with_sizes(targets, sizes),
        "loss": np.arange(23.0),
    }
    result = one_batch(alone, metrics, group=["day"] * 9 + ["night"] * 14, **inputs)
    assert_close(result["mask_map"], expected["mask_map"])
    assert_close(result["mask_map.by_group"][0], instances.pycocotools(predictions[:9], targets[:9], sizes)["mask_map"])
    assert (result["found"], result["loss"]) == (sum(map(len, predictions)) / 23, 11)


def test_metrics_objects_drop_the_padding_survive_pickling_and_order_ties_by_image_id(ranks):
    predictions, targets, sizes, expected = seeded(0)
    predictions, targets = dictionaries(predictions, sizes)[::-1], from_a_data_set(targets, sizes)[::-1]

    def work(comm):
        metrics = ddpeval.Metrics(
            BOTH, comm=comm, dataset_size=23, shard_block=1, interval=0.9, resamples=20, **OPTIONS
        )
        for rows in np.array_split(np.arange(comm.rank, 24, comm.size) % 23, 3):
            metrics.update([predictions[at] for at in rows], [targets[at] for at in rows])
        return dict(metrics.compute())

    result = ranks.run(3, work)[0]
    assert_figures(result, expected)
    assert result["mask_map.low"] < result["mask_map"] < result["mask_map.high"]
    metrics = ddpeval.Metrics(BOTH, **OPTIONS)
    metrics.update(predictions[:9], targets[:9])
    metrics = pickle.loads(pickle.dumps(metrics))
    metrics.update(predictions[5:], targets[5:])
    assert_figures(metrics.compute(), expected)


class Detector(lightning.LightningModule):
    """Takes a list of images, each of which is its own number, and gives what it was told to."""

    def __init__(self, outputs):
        super().__init__()
        self.outputs = outputs

    def forward(self, images):
        return [self.outputs[image] for image in images]

    def validation_step(self, batch):
        return self(batch[0]), batch[1]


def loader_of(targets):
    return DataLoader(list(enumerate(targets)), 4, collate_fn=lambda pairs: tuple(zip(*pairs, strict=True)))


@pytest.mark.parametrize("target_form", [with_sizes, from_a_data_set])
def test_evaluate_and_the_lightning_callback_need_no_glue(alone, tmp_path, target_form):
    predictions, targets, sizes, expected = seeded(0)
    model, loader = Detector(from_mask_rcnn(predictions, sizes)), loader_of(target_form(targets, sizes))
    for resume in (None, tmp_path):
        assert_figures(
            ddpeval.evaluate(model, loader, BOTH, comm=alone, progress=False, resume=resume, **OPTIONS), expected
        )
    callback = ddpeval.lightning.Callback(ddpeval.Metrics(BOTH, **OPTIONS))
    (logs,) = lightning.Trainer(accelerator="cpu", devices=1, callbacks=[callback], **QUIET).validate(
        model, loader, verbose=False
    )
    assert_figures(callback.results["val"], expected)
    assert logs["val_mask_map"] == pytest.approx(expected["mask_map"])


def test_the_example_prints_pycocotools_figures_on_any_ranks(ranks):
    images, targets = zip(*detection.Shapes(), strict=True)
    predictions = [
        [
            {"bbox": [*box[:2], box[2] - box[0], box[3] - box[1]], "category_id": label, "score": score}
            | {"segmentation": code_of(mask[0].numpy() > 0.5)}
            for box, label, score, mask in zip(
                *(one[key].tolist() for key in ("boxes", "labels", "scores")), one["masks"], strict=True
            )
        ]
        for one in detection.Detector()(images)
    ]
    expected = instances.pycocotools(predictions, targets, [image.shape[1:] for image in images])
    for size in (1, 3):
        printed = ranks.run(size, output_of, detection.__file__)[0]
        assert number_after("box AP", printed) == round(expected["map"].item(), 4)
        assert number_after("mask AP", printed) == round(expected["mask_map"].item(), 4)


PIXELS = np.pad(np.ones((2, 2), bool), ((1, 1), (1, 2)))
RECORD = {"bbox": [1, 1, 2, 2], "category_id": 1, "score": 0.5, "area": 4, "segmentation": code_of(PIXELS)}
IMAGE = {"boxes": [[1, 1, 3, 3]], "labels": [1], "scores": [0.5], "masks": PIXELS[None]}


@pytest.mark.parametrize("wrap", [np.array, np.float32, torch.tensor, lambda value: value])
def test_numbers_may_be_those_of_python_numpy_or_pytorch(alone, wrap):
    outline = {"segmentation": [wrap([1, 1, 3, 1, 3, 3, 1, 3])], "iscrowd": wrap(False)}
    target = [[outline | {key: wrap(RECORD[key]) for key in ("bbox", "category_id", "area")}]]
    soft = np.pad(0.9 * PIXELS, ((0, 0), (0, 1))).tolist()  # Its rows are as long as a triangle's coordinates.
    prediction = [{key: wrap(IMAGE[key]) for key in ("boxes", "labels", "scores")} | {"masks": [wrap(soft)]}]
    result = one_batch(alone, prediction=prediction, target=target, image_size=wrap([4, 6]))
    assert result["map"] == result["mask_map"] == 1


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


@pytest.mark.parametrize(
    ("side", "second", "message"),
    [
        ("prediction", [RECORD, without(RECORD, "score")], 'object 1: it has no "score"'),
        ("prediction", [RECORD | {"bbox": [1, 1, 2]}], "four numbers"),
        ("prediction", [RECORD | {"category_id": "cat"}], '"category_id" is a str'),
        ("prediction", [without(RECORD, "segmentation")], 'no "segmentation"'),
        ("prediction", [RECORD | {"segmentation": PIXELS}], "dense masks go in the image's dictionary"),
        (
            "prediction",
            [RECORD | {"segmentation": code_of(PIXELS.T)}],
            "4 x 5 pixels by the masks of target, but 5 x 4",
        ),
        ("prediction", [RECORD, RECORD | {"segmentation": code_of(PIXELS.T)}], "another size"),
        ("prediction", [RECORD | {"segmentation": {"counts": "52"}}], 'needs a "size"'),
        ("prediction", [RECORD | {"segmentation": {"size": [4, 5], "counts": [5, 16]}}], "overruns"),
        ("prediction", [RECORD | {"segmentation": {"size": [4, 5], "counts": "5\n?"}}], "one line of ASCII"),
        ("prediction", RECORD, "is one COCO record"),
        ("target", [RECORD | {"segmentation": []}], "segmentation is empty"),
        ("target", [RECORD | {"segmentation": [1, 1, 3, 1, 3, 3]}], "flat lists in a list"),
        ("target", [RECORD | {"segmentation": [[1, 1, 3, 1, 3]]}], "a polygon of 5 numbers"),
        ("target", [RECORD | {"segmentation": [[1, 1, 30, 1, 30, 30]]}], "reach over 30 x 30 pixels"),
        ("target", [without(RECORD, "area")], 'lacks an "area"'),
        ("prediction", without(IMAGE, "scores"), 'has no "scores"'),
        ("prediction", without(IMAGE, "masks"), 'has no "masks"'),
        ("prediction", {"bboxes": [], "classes": []}, "has no \"labels\", but 'bboxes'"),
        ("prediction", IMAGE | {"scores": [0.5, 0.4]}, r'"scores" of shape \[2\]'),
        ("prediction", IMAGE | {"masks": [[[1, 1, 3, 1, 3, 3], [0] * 8]]}, "polygons go in COCO records"),
        ("prediction", IMAGE | {"masks": PIXELS}, r'"masks" of shape \[4, 5\]'),
        ("prediction", IMAGE | {"masks": np.ones((1, 1, 28, 28))}, "has masks of 28 x 28 pixels"),
        ("prediction", IMAGE | {"masks": PIXELS[None] * 0.9}, "mask_threshold=0.5"),
        ("prediction", IMAGE | {"scores": [np.nan]}, "score must be a number"),
        ("prediction", None, "is a NoneType"),
    ],
)
def test_a_bad_image_is_refused_with_its_sample(alone, side, second, message):
    first = IMAGE if isinstance(second, dict) else [RECORD]
    inputs = {"prediction": [[RECORD]] * 2, "target": [[RECORD]] * 2, side: [first, second]}
    with pytest.raises(ddpeval.Error, match=message) as caught:
        one_batch(alone, options={}, **inputs)
    assert re.findall(r"sample \d+", str(caught.value)) == ["sample 1"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": [[RECORD]]}, "prediction has 2, target has 1"),
        ({"prediction": IMAGE}, "is one dictionary"),
        ({"prediction": [IMAGE, [RECORD]]}, "keep to one form"),
        ({"prediction": [[RECORD | {"image_id": 9}], []]}, "has the image_id 9, but its target has 8"),
        ({"target": [IMAGE | {"image_id": 8}, IMAGE]}, r'\(sample 1\) has no "image_id"'),
        ({"image_size": [5, 4]}, "5 x 4 pixels by image_size, but 4 x 5"),
        ({"image_size": [3, 4, 5]}, r"must be \[height, width\]"),
        ({"target_area": [[4], [4]]}, "has target_area as an input and"),
        (
            {"prediction": [[], []], "target": [[RECORD | {"segmentation": [[1, 1, 3, 1, 3, 3]]}], []]},
            "pass image_size",
        ),
        ({"prediction": np.ones((2, 1, 4)), "prediction_label": [[1], [1]]}, "say how boxes are given"),
    ],
)
def test_a_bad_batch_is_refused_and_fails_the_session(alone, changes, message):
    with ddpeval.begin(alone, BOTH) as session:
        with pytest.raises(ddpeval.Error, match=message):
            session.update({"prediction": [[RECORD]] * 2, "target": [[RECORD | {"image_id": 8}], []]} | changes)
        with pytest.raises(ddpeval.Error, match=message):
            session.finish()


@pytest.mark.parametrize(("scale", "told", "warnings"), [(1, False, 0), (2, False, 1), (2, True, 0)])
def test_predicted_masks_that_seem_larger_than_the_images_get_one_warning(scale, told, warnings):
    size = (8 * scale, 10 * scale)
    batch = {
        "prediction": [{"masks": np.ones((1, *size), bool), "labels": [1], "scores": [0.5]}] * 8,
        "target": [[{"segmentation": [[0, 0, 10, 0, 10, 6, 0, 6]], "category_id": 1}]] * 8,
    }
    metrics = ddpeval.Metrics("mask_map")
    with logged() as lines:
        for _ in range(5):
            metrics.update(batch | ({"image_size": size} if told else {}))
    assert len(lines) == warnings
    assert all("in 24 images, no polygon of the target reaches past 50%" in line for line in lines)
