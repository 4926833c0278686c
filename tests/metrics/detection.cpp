// Boxes and masks of one size, with no crowds. The tests against pycocotools cover those.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "metrics/harness.hpp"

namespace ddpeval::testing {
namespace {

constexpr int classes = 3;

constexpr std::int64_t height = 6;
constexpr std::int64_t width = 5;

/// Of an image's detection and its object.
using Iou = double (*)(const Sample &, std::size_t, std::size_t);

double box_iou(const Sample &image, std::size_t detection, std::size_t object) {
    const double *a = &image.at("prediction")[4 * detection];
    const double *b = &image.at("target")[4 * object];
    const auto overlap = [&](int axis) {
        return std::max(0.0, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
    };
    const auto area = [](const double *box) { return (box[2] - box[0]) * (box[3] - box[1]); };
    return overlap(0) * overlap(1) / (area(a) + area(b) - overlap(0) * overlap(1));
}

double mask_iou(const Sample &image, std::size_t detection, std::size_t object) {
    const double *a = &image.at("prediction_mask")[height * width * detection];
    const double *b = &image.at("true_pixels")[height * width * object];
    double both = 0;
    double either = 0;
    for (std::int64_t at = 0; at < height * width; ++at) {
        both += a[at] > 0.5 && b[at] != 0 ? 1 : 0;
        either += a[at] > 0.5 || b[at] != 0 ? 1 : 0;
    }
    return both / either;
}

double average_precision(const Dataset &data, Iou iou, double label, double threshold) {
    std::vector<std::tuple<double, double, std::size_t, std::size_t>> detections;
    for (std::size_t image = 0; image < data.size(); ++image) {
        // In a resample, the copies of a detection come one after the other.
        const double order =
            data[image].contains("copy_of") ? data[image].at("copy_of")[0] : static_cast<double>(image);
        for (std::size_t i = 0; i < data[image].at("prediction_label").size(); ++i) {
            if (data[image].at("prediction_label")[i] == label) {
                detections.emplace_back(-data[image].at("prediction_score")[i], order, i, image);
            }
        }
    }
    std::sort(detections.begin(), detections.end());
    const auto wanted = static_cast<double>(std::ranges::count(column(data, "target_label"), label));
    std::map<std::size_t, Numbers> free;
    Numbers best(101);
    double right = 0;
    double seen = 0;
    for (const auto &[score, order, i, image] : detections) {
        Numbers &labels = free.try_emplace(image, data[image].at("target_label")).first->second;
        double most = threshold;
        double *match = nullptr;
        for (std::size_t j = 0; j < labels.size(); ++j) {
            const double overlap = iou(data[image], i, j);
            if (labels[j] == label && overlap >= most) {
                most = overlap;
                match = &labels[j];
            }
        }
        ++seen;
        if (match != nullptr) {
            *match = -1;
            ++right;
        }
        for (std::size_t level = 0; level < best.size() && static_cast<double>(level) * 0.01 <= right / wanted;
             ++level) {
            best[level] = std::max(best[level], right / seen);
        }
    }
    return wanted != 0 ? std::accumulate(best.begin(), best.end(), 0.0) / 101 : NAN;
}

double mean_of_defined(Numbers values) {
    std::erase_if(values, [](double value) { return std::isnan(value); });
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// `part` is the entry of the first threshold.
auto reference(Iou iou, const Numbers &thresholds, const std::string &part) {
    return [=](const Dataset &data) -> Expected {
        Numbers per_class(classes);
        Numbers at_first(classes);
        for (int label = 0; label < classes; ++label) {
            at_first[label] = average_precision(data, iou, label, thresholds[0]);
            for (const double threshold : thresholds) {
                per_class[label] +=
                    average_precision(data, iou, label, threshold) / static_cast<double>(thresholds.size());
            }
        }
        return {{"", {mean_of_defined(per_class)}}, {part, {mean_of_defined(at_first)}}, {"per_class", per_class}};
    };
}

Sample image(Random &random) {
    const auto boxes = [&](std::size_t count) {
        Numbers all;
        for (std::size_t i = 0; i < count; ++i) {
            all.insert(all.end(), {uniform(random, 0, 5), uniform(random, 0, 5), uniform(random, 20, 25),
                                   uniform(random, 20, 25)});
        }
        return all;
    };
    const std::size_t detections = random() % 7;
    const std::size_t objects = random() % 4;
    return {{"prediction", boxes(detections)},
            {"prediction_score", repeat(detections, [&] { return pick(random, 8) / 8; })},
            {"prediction_label", repeat(detections, [&] { return pick(random, classes); })},
            {"target", boxes(objects)},
            {"target_label", repeat(objects, [&] { return pick(random, classes); })}};
}

/// Adds a true rectangle as a polygon or as counts, and its pixels for the reference.
void add_rectangle(Random &random, Sample &image) {
    const double left = pick(random, 3);
    const double top = pick(random, 3);
    const double right = width - pick(random, 2);
    const double bottom = height - pick(random, 3);
    const auto inside = [&](double x, double y) { return x >= left && x < right && y >= top && y < bottom; };
    for (std::int64_t at = 0; at < height * width; ++at) {
        const auto [y, x] = std::div(at, width);
        image["true_pixels"].push_back(inside(x, y) ? 1 : 0);
    }
    Numbers polygons{1, 8, left, top, right, top, right, bottom, left, bottom};
    Numbers counts{0};
    if (random() % 2 == 0) {
        polygons = {0};
        counts = {0, 0};
        for (std::int64_t at = 0; at < height * width; ++at) {
            const auto [x, y] = std::div(at, height);
            counts.resize(counts.size() + (inside(x, y) == (counts.size() % 2 == 0) ? 1 : 0));
            ++counts.back();
        }
        counts[0] = static_cast<double>(counts.size() - 1);
    }
    std::ranges::copy(polygons, std::back_inserter(image["target_polygons"]));
    std::ranges::copy(counts, std::back_inserter(image["target_counts"]));
}

Sample image_with_masks(Random &random) {
    Sample masks = image(random);
    masks["image_size"] = {height, width};
    masks["prediction_mask"] =
        repeat(masks["prediction_label"].size() * height * width, [&] { return (3 + pick(random, 6)) / 8; });
    masks["target_polygons"] = masks["target_counts"] = {};
    for (std::size_t i = 0; i < masks["target_label"].size(); ++i) {
        add_rectangle(random, masks);
    }
    return masks;
}

Checks detection() {
    const std::vector<InputForm> common{{"prediction_score", DType::float16, {ragged}},
                                        {"prediction_label", DType::int64, {ragged}},
                                        {"target_label", DType::uint8, {ragged}}};
    std::vector<InputForm> boxes = common;
    boxes.insert(boxes.end(), {{"prediction", DType::float32, {ragged, 4}}, {"target", DType::float64, {ragged, 4}}});
    std::vector<InputForm> masks = common;
    masks.insert(masks.end(), {{"prediction_mask", DType::bfloat16, {ragged, height, width}},
                               {"target_polygons", DType::float32, {ragged}},
                               {"target_counts", DType::int32, {ragged}},
                               {"image_size", DType::int16, {2}}});
    const Numbers cocos{0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95};
    return {
        {"map(box_format=xyxy, num_classes=3)", boxes, image, reference(box_iou, cocos, "50"), 1e-12, 41, true, true},
        {"mask_map(num_classes=3, mask_threshold=0.5, iou_thresholds=[0.25, 0.4, 0.5])", masks, image_with_masks,
         reference(mask_iou, {0.25, 0.4, 0.5}, "25"), 1e-12, 41, true, true}};
}

const Registration registration(detection);

} // namespace
} // namespace ddpeval::testing
