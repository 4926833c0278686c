#include "metrics/detection/detection_scan.hpp"

#include <algorithm>
#include <cmath>

#include "base/threads.hpp"
#include "metrics/detection/image_values.hpp"

namespace ddpeval {
namespace {

bool is_score(double value) { return !std::isnan(value); }
bool is_flag(double value) { return value == 0 || value == 1; }
bool is_area(double value) { return value >= 0 && std::isfinite(value); }

void check_shapes(const Batch &batch, const Listing &listing, std::initializer_list<const Input *> inputs) {
    for (const Input *input : inputs) {
        if (const Field *field = batch.find(*input); field != nullptr && !listing.items.match(*field)) {
            bad_input(input->name, " has shape ", describe(field->tensor.dims()), ", but must have one value for each ",
                      listing.noun, " of ", listing.input->name, ": ", describe(listing.items.shape()),
                      batch.field(*listing.input).ragged() ? ", with the same offsets" : ", with no offsets");
        }
    }
}

/// Each image's values start at its first item, and `starts` has their running total. Puts them end to end.
template <class T>
void close_gaps(Array<T> &values, const Items &items, std::span<const MatchedImages::Start> starts,
                std::size_t MatchedImages::Start::*total) {
    if (starts.back().*total == values.size()) {
        return;
    }
    Array<T> closed;
    closed.reserve(starts.back().*total);
    for (std::int64_t image = 0; image + 1 < std::ssize(starts); ++image) {
        closed.append({values.data() + items.first(image), starts[image + 1].*total - starts[image].*total});
    }
    values = std::move(closed);
}

} // namespace

/// One thread's work on some images of a batch.
class DetectionScan::Matching {
  public:
    Matching(const DetectionScan &scan, const Batch &batch, const Listings &listings, Samples images)
        : options_(&scan.options), listings_(&listings), scores_(batch, options_->prediction_score, images),
          predicted_(batch, options_->prediction_label, images), real_(batch, options_->target_label, images),
          crowds_(batch, options_->target_crowd, images), areas_(batch, options_->target_area, images),
          regions_(scan.regions(batch, listings, images)), matcher_(options_->rule, *regions_) {}

    /// Writes the image's records from the places of its first items on, and their numbers as its end in `starts`.
    void match(std::int64_t image, MatchedImages &records) {
        read_lists(image);
        const Regions::Remarks remarks = regions_->read(image, detections_, objects_);
        const std::int64_t first = listings_->objects.items.first(image);
        MatchedImages::Wanted *wanted = records.wanted.data() + first;
        for (Object &object : objects_) {
            if (areas_.given()) {
                object.area = areas_.checked(first + static_cast<std::int64_t>(object.region), is_area,
                                             "but an area is finite and not negative");
            }
            wanted->label = object.label;
            for (std::size_t size = 0; size < sizes; ++size) {
                wanted->counts_as[size] = object.counts_as(size);
            }
            ++wanted;
        }
        const std::size_t verdicts =
            matcher_.match(detections_, objects_, records.verdicts.data() + listings_->detections.items.first(image));
        records.starts[image + 1] = {verdicts, objects_.size(), remarks.inverted, remarks.empty};
        records.checksums[image] = remarks.checksum;
    }

  private:
    void read_lists(std::int64_t image) {
        detections_.clear();
        objects_.clear();
        for_each(image, listings_->detections, predicted_, [&](std::int64_t i, std::size_t region, std::int32_t label) {
            detections_.push_back({region, 0, scores_.checked(i, is_score, "but a score must be a number"), label});
        });
        for_each(image, listings_->objects, real_, [&](std::int64_t i, std::size_t region, std::int32_t label) {
            const bool crowd = crowds_.given() && crowds_.checked(i, is_flag, "but a crowd flag is 0 or 1") != 0;
            objects_.push_back({region, 0, label, crowd});
        });
    }

    /// Calls `visitor(index in the batch, place in the image, label)` for the items that are not padding.
    template <class Visitor>
    void for_each(std::int64_t image, const Listing &listing, const ImageValues &labels, const Visitor &visitor) const {
        const std::int64_t classes = options_->num_classes.value_or(limits::classes);
        const std::int64_t first = listing.items.first(image);
        for (std::int64_t i = first, end = listing.items.first(image + 1); i < end; ++i) {
            const double label = labels[i];
            if (options_->ignore_index && label == static_cast<double>(*options_->ignore_index)) {
                continue;
            }
            if (!(label >= 0 && label < static_cast<double>(classes) && label == std::floor(label))) {
                labels.refuse(i, cat("but a label is a whole number from 0 to ", classes - 1,
                                     label < 0 || !options_->num_classes
                                         ? "; set ignore_index if it marks padding"
                                         : "; if it is a class, raise num_classes to one more than the greatest label. "
                                           "Set ignore_index only if it marks padding: those boxes are not counted"));
            }
            visitor(i, i - first, static_cast<std::int32_t>(label));
        }
    }

    const DetectionOptions *options_;
    const Listings *listings_;
    ImageValues scores_;
    ImageValues predicted_;
    ImageValues real_;
    ImageValues crowds_;
    ImageValues areas_;
    std::unique_ptr<Regions> regions_;
    Matcher matcher_;
    std::vector<Detection> detections_;
    std::vector<Object> objects_;
};

void MatchedImages::add_checksums(std::span<std::uint32_t> so_far) const {
    std::ranges::transform(so_far, checksums, so_far.begin(), std::plus());
}

DetectionOptions::DetectionOptions(MetricBuilder &builder)
    : prediction_score(builder.input("prediction_score")), prediction_label(builder.input("prediction_label")),
      target_label(builder.input("target_label")), target_crowd(builder.optional_input("target_crowd")),
      target_area(builder.optional_input("target_area")), selection(builder.unweighted()),
      num_classes(builder.options.integer("num_classes", 1, limits::classes)),
      ignore_index(builder.options.integer("ignore_index", INT64_MIN, INT64_MAX)), rule(builder.options) {}

DetectionScan::DetectionScan(MetricBuilder &builder, DetectionOptions chosen)
    : options(std::move(chosen)), has_crowd_(&builder.presence(options.target_crowd)),
      has_area_(&builder.presence(options.target_area)) {
    builder.need_whole_samples();
    builder.compare_copies(options.target_label, options.ignore_index);
}

std::unique_ptr<Records> DetectionScan::read(const Batch &batch) {
    if (const Field *mask = batch.find(options.selection.mask); mask != nullptr && !is_per_sample(*mask)) {
        bad_input(options.selection.mask.name, " has shape ", describe(mask->tensor.dims()),
                  ", but detection masks whole images; set mask=none, and mark padding boxes with ignore_index");
    }
    const Listings listings = list(batch);
    const Items &detections = listings.detections.items;
    const Items &objects = listings.objects.items;
    check_shapes(batch, listings.detections, {&options.prediction_label, &options.prediction_score});
    check_shapes(batch, listings.objects, {&options.target_label, &options.target_crowd, &options.target_area});
    if (objects.count() != 0) {
        has_crowd_->note(batch.find(options.target_crowd) != nullptr ? 1 : 0);
        has_area_->note(batch.find(options.target_area) != nullptr ? 1 : 0);
    }
    const Array<std::uint8_t> keep = options.selection.keep_samples(batch);

    // The threads convert their own inputs and write in place, which leaves the caller's little to do alone.
    auto records = std::make_unique<MatchedImages>();
    records->verdicts.resize(detections.count());
    records->wanted.resize(objects.count());
    records->starts = Array<MatchedImages::Start>(batch.samples + 1, {});
    records->checksums = Array<std::uint32_t>(batch.samples, 0);
    // A detection takes longer than this, but parts should be few, as each has buffers to set up.
    Split(batch.samples, 40 * detections.count() + listings.nanoseconds).run([&](const LoopPart &part) {
        const Samples images{static_cast<std::int64_t>(part.begin), static_cast<std::int64_t>(part.end)};
        Matching matching(*this, batch, listings, images);
        for (std::int64_t image = images.begin; image < images.end; ++image) {
            if (keep.empty() || keep[image] != 0) {
                matching.match(image, *records);
            }
        }
    });
    MatchedImages::Start total{};
    for (MatchedImages::Start &own : records->starts) {
        own = total = {total.verdict + own.verdict, total.wanted + own.wanted, total.inverted + own.inverted,
                       total.empty + own.empty};
    }
    close_gaps(records->verdicts, detections, records->starts, &MatchedImages::Start::verdict);
    close_gaps(records->wanted, objects, records->starts, &MatchedImages::Start::wanted);
    return records;
}

} // namespace ddpeval
