#pragma once

#include <optional>

#include "metrics/definition/builder.hpp"
#include "metrics/detection/matching.hpp"
#include "metrics/samples/checksummed_records.hpp"

namespace ddpeval {

/// A batch of images, each matched. The boxes or masks themselves are not kept.
struct MatchedImages final : ChecksummedRecords {
    struct Wanted {
        std::int32_t label;
        std::array<bool, sizes> counts_as;
    };
    /// Running totals: an image's own are the difference from the one before.
    struct Start {
        std::size_t verdict;
        std::size_t wanted;
        std::int64_t inverted; ///< As in Regions::Remarks.
        std::int64_t empty;
    };

    [[nodiscard]] std::size_t bytes() const override {
        return verdicts.bytes() + wanted.bytes() + starts.bytes() + checksums.bytes();
    }
    [[nodiscard]] bool may_condense() const override { return false; }
    void add_checksums(std::span<std::uint32_t> so_far) const override;

    Array<MatchedDetection> verdicts;
    Array<Wanted> wanted;
    Array<Start> starts; ///< For each image, and one more.
    Array<std::uint32_t> checksums;
};

/// The options that boxes and masks have in common.
struct DetectionOptions {
    explicit DetectionOptions(MetricBuilder &builder);
    bool operator==(const DetectionOptions &) const = default;

    Input prediction_score;
    Input prediction_label;
    Input target_label;
    Input target_crowd;
    Input target_area;
    Selection selection;
    std::optional<std::int64_t> num_classes;
    std::optional<std::int64_t> ignore_index;
    MatchRule rule;
};

/// How a batch's detections, or its objects, fall into images.
struct Listing {
    Items items;
    const Input *input;    ///< The one that this was taken from.
    std::string_view noun; ///< For one of its items, in messages.
};

/// Reads labels, scores, crowds and areas, and matches each image. A derived class supplies the regions.
class DetectionScan : public Scan {
  public:
    std::unique_ptr<Records> read(const Batch &batch) final;

    const DetectionOptions options;

  protected:
    struct Listings {
        Listing detections;
        Listing objects;
        std::size_t nanoseconds; ///< A guess at what the regions take to read.
    };

    DetectionScan(MetricBuilder &builder, DetectionOptions chosen);

  private:
    class Matching;

    /// Checks the shapes of the regions' inputs.
    [[nodiscard]] virtual Listings list(const Batch &batch) const = 0;
    /// For one thread to read these images.
    [[nodiscard]] virtual std::unique_ptr<Regions> regions(const Batch &batch, const Listings &listings,
                                                           Samples images) const = 0;

    InferredProperty *has_crowd_;
    InferredProperty *has_area_;
};

} // namespace ddpeval
