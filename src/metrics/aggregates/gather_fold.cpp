#include "metrics/aggregates/gather_fold.hpp"

#include <numeric>

#include "metrics/aggregates/gather_list.hpp"
#include "metrics/aggregates/key_places.hpp"
#include "tensor/convert.hpp"

namespace ddpeval {
namespace {

/// What the ranks must know of each other's samples before they send them.
constexpr struct ExtentFields : Layout {
    CountField samples = count("samples");
    CountField rows = count("rows");
    CountField bytes = count("bytes");
    // By axis of a row.
    MaximumField longest = maximum("longest");
    MaximumField shortest_negated = maximum("shortest_negated");
} extent_fields;

bool is_uneven(const State &extent, std::size_t axes) {
    for (std::size_t axis = 0; axis < axes; ++axis) {
        const std::int64_t longest = extent.maximum(extent_fields.longest, axis);
        if (longest > 0 && longest != -extent.maximum(extent_fields.shortest_negated, axis)) {
            return true;
        }
    }
    return false;
}

State extent_of(const GatherScan &scan, std::span<const GatherLists> all) {
    State extent;
    for (const GatherLists &lists : all) {
        for (const GatherRun &run : lists.runs) {
            extent.count(extent_fields.samples) += run.samples;
            extent.count(extent_fields.rows) += scan.ragged() ? 0 : run.samples;
        }
        if (scan.ragged()) {
            lists.read(scan, [&](const GatheredSamples &some) {
                extent.count(extent_fields.rows) += std::reduce(some.rows.begin(), some.rows.end());
            });
        }
        for (std::size_t i = 0; i < lists.row_shapes.size(); ++i) {
            extent.raise(extent_fields.longest, i % scan.row_axes(), lists.row_shapes[i]);
            extent.raise(extent_fields.shortest_negated, i % scan.row_axes(), -lists.row_shapes[i]);
        }
    }
    return extent;
}

template <std::size_t Bytes> void scatter(const std::byte *from, std::span<const std::size_t> places, std::byte *to) {
    for (const std::size_t place : places) {
        std::memcpy(to + place * Bytes, from, Bytes);
        from += Bytes;
    }
}

/// Copies the samples of all ranks to their places in the derived fields, whose `shape` and `uneven` are known.
class Joining {
  public:
    Joining(const GatherScan &scan, std::span<const GatherLists> lists, std::size_t samples, State &state,
            const MemoryBudget &budget)
        : scan_(&scan), lists_(lists), samples_(samples), state_(&state),
          places_([this](const auto &show) { read([&](const GatheredSamples &some) { show(some.keys); }); },
                  scan.has_ids() ? state.list(gather_fields.keys).extend<std::int64_t>(samples) : nullptr, budget) {}

    void run() {
        const Shape shape = state_->list(gather_fields.shape).as<std::int64_t>();
        const std::size_t bytes = OwnedTensor::bytes_for(scan_->dtype(), shape);
        all_ = Tensor::dense(state_->list(gather_fields.joined).extend<std::byte>(bytes), scan_->dtype(), shape);
        if (scan_->ragged()) {
            find_offsets();
        }
        if (state_->count(gather_fields.uneven) != 0) {
            pad();
            shapes_ = state_->list(gather_fields.shapes).extend<std::int64_t>(samples_ * scan_->row_axes());
        }
        read_placed([this](const GatheredSamples &some, Places places) {
            shapes_ != nullptr ? copy_uneven(some, places) : copy_alike(some, places);
        });
    }

  private:
    using Places = std::span<const std::size_t>;

    void read(const GatherLists::Visitor &visitor) const {
        for (const GatherLists &lists : lists_) {
            lists.read(*scan_, visitor);
        }
    }

    template <class Visitor> void read_placed(const Visitor &visitor) const {
        std::array<std::size_t, GatheredSamples::most> places;
        std::size_t passed = 0;
        read([&](const GatheredSamples &some) {
            places_.find(some.keys, passed, places.data());
            visitor(some, Places(places.data(), some.keys.size()));
            passed += some.keys.size();
        });
    }

    void find_offsets() {
        auto *const offsets = state_->list(gather_fields.offsets).extend<std::int64_t>(samples_ + 1);
        offsets[0] = 0;
        read_placed([&](const GatheredSamples &some, Places places) {
            for (std::size_t i = 0; i < places.size(); ++i) {
                offsets[places[i] + 1] = some.rows[i];
            }
        });
        std::partial_sum(offsets, offsets + samples_ + 1, offsets);
        offsets_ = offsets;
    }

    [[nodiscard]] std::int64_t first_row(std::size_t place) const {
        return offsets_ != nullptr ? offsets_[place] : static_cast<std::int64_t>(place);
    }

    void pad() const {
        std::int64_t padding = 0;
        store(scan_->config.pad, all_.dtype, reinterpret_cast<std::byte *>(&padding));
        Tensor repeated = Tensor::dense(&padding, all_.dtype, all_.dims());
        repeated.strides.fill(0);
        pack(repeated, all_.data);
    }

    void copy_uneven(const GatheredSamples &some, Places places) const {
        const std::byte *from = some.elements.data();
        for (const std::size_t place : places) {
            Tensor room = all_.slice(first_row(place), first_row(place + 1));
            std::ranges::copy(some.row_shape, room.shape.begin() + 1);
            unpack(from, room);
            from += room.bytes();
            std::ranges::copy(some.row_shape, shapes_ + place * some.row_shape.size());
        }
    }

    void copy_alike(const GatheredSamples &some, Places places) const {
        const std::size_t row_bytes = all_.count(1) * size_of(all_.dtype);
        const std::byte *from = some.elements.data();
        if (places_.rising()) {
            std::ranges::copy(some.elements, all_.data + first_row(places[0]) * row_bytes);
        } else if (some.rows.empty() && (row_bytes == 4 || row_bytes == 8)) {
            (row_bytes == 4 ? scatter<4> : scatter<8>)(from, places, all_.data);
        } else {
            for (std::size_t i = 0; i < places.size(); ++i) {
                std::copy_n(from, some.rows_of(i) * row_bytes, all_.data + first_row(places[i]) * row_bytes);
                from += some.rows_of(i) * row_bytes;
            }
        }
    }

    const GatherScan *scan_;
    std::span<const GatherLists> lists_;
    std::size_t samples_;
    State *state_;
    KeyPlaces places_;
    Tensor all_;
    const std::int64_t *offsets_ = nullptr; ///< For a ragged input.
    std::int64_t *shapes_ = nullptr;        ///< If they differ.
};

std::vector<std::int64_t> joined_shape(const GatherScan &scan, const State &extent) {
    std::vector<std::int64_t> shape{extent.count(extent_fields.rows)};
    for (std::size_t axis = 0; axis < scan.row_axes(); ++axis) {
        shape.push_back(std::max<std::int64_t>(extent.maximum(extent_fields.longest, axis), 0));
    }
    return shape;
}

} // namespace

void GatherFold::add_records(const GatherRecords &records, Samples samples, State &state) const {
    const std::size_t size = size_of(records.dtype);
    const auto append_elements = [&](std::int64_t begin, std::int64_t end) {
        const std::byte *elements = records.elements.data();
        state.list(gather_fields.elements)
            .append<std::byte>(
                {elements + records.items.first(begin) * size, elements + records.items.first(end) * size});
    };
    std::array<std::int64_t, GatheredSamples::most> keys;
    std::array<std::int64_t, GatheredSamples::most> rows;
    const bool ragged = !records.offsets.empty();
    std::int64_t copied = samples.begin; // Samples that lie end to end are copied together.
    for (std::int64_t i = samples.begin; i < samples.end;) {
        std::size_t count = 0;
        for (const std::int64_t end = std::min(samples.end, i + std::ssize(keys)); i < end; ++i) {
            if (records.keep.empty() || records.keep[i] != 0) {
                rows[count] = ragged ? records.offsets[i + 1] - records.offsets[i] : 1;
                keys[count++] = samples.order[i];
            } else {
                append_elements(std::exchange(copied, i + 1), i);
            }
        }
        if (count != 0) {
            append_steps({{keys.data(), count}, {rows.data(), ragged ? count : 0}, records.items.shape().subspan(1)},
                         state);
        }
    }
    append_elements(copied, samples.end);
}

bool GatherFold::rows_are_valid(const State &state) const {
    try {
        GatherLists::of(state).read(*config, [](const GatheredSamples & /*some*/) {});
        return true;
    } catch (const Error &) {
        return false;
    }
}

void GatherFold::settle(State &state, Exchange &exchange) const {
    const GatherScan &scan = *config;
    MemoryBudget &budget = exchange.budget();
    const std::size_t held = state.row_bytes();
    State extent = extent_of(scan, std::array{GatherLists::of(state)});
    extent.count(extent_fields.bytes) = static_cast<std::int64_t>(held);
    exchange.sum(extent);

    const auto root = static_cast<int>(scan.config.root);
    const bool receives = root == DDPEVAL_ALL_RANKS || root == exchange.rank() || exchange.size() == 1;
    const bool uneven = is_uneven(extent, scan.row_axes());
    std::vector<std::int64_t> shape = joined_shape(scan, extent);
    shape[0] = receives ? shape[0] : 0;
    const std::size_t samples = receives ? extent.count(extent_fields.samples) : 0;
    const std::size_t words_each = (scan.has_ids() ? 1 : 0) + (scan.ragged() ? 1 : 0) + (uneven ? scan.row_axes() : 0);
    const std::size_t result =
        OwnedTensor::bytes_for(scan.dtype(), shape) + samples * words_each * sizeof(std::int64_t);
    // Beside the result there are first the ranks' lists, and then the metric's copy of it.
    const std::size_t received = receives ? extent.count(extent_fields.bytes) : 0;
    budget.give_back(held);
    budget.check(result + std::max(result, received));
    budget.take(result + received);

    std::vector<std::vector<Buffer>> parts;
    for (const RowsField field :
         {gather_fields.runs, gather_fields.row_shapes, gather_fields.steps, gather_fields.elements}) {
        parts.push_back(exchange.gather(Buffer(state.list(field).take()), root));
    }
    std::vector<GatherLists> lists;
    lists.reserve(parts[0].size());
    for (std::size_t rank = 0; rank < parts[0].size(); ++rank) {
        lists.push_back({parts[0][rank].as<GatherRun>(), parts[1][rank].as<std::int64_t>(), parts[2][rank].bytes(),
                         parts[3][rank].bytes()});
    }
    // The room is made for what the ranks said that they would send.
    if (const State arrived = extent_of(scan, lists);
        receives && (joined_shape(scan, arrived) != shape || is_uneven(arrived, scan.row_axes()) != uneven ||
                     std::cmp_not_equal(arrived.count(extent_fields.samples), samples))) {
        Reader::malformed();
    }
    state.list(gather_fields.shape).append(Shape(shape));
    state.count(gather_fields.uneven) = uneven ? 1 : 0;
    Joining(scan, lists, samples, state, budget).run();
    budget.give_back(received);
}

} // namespace ddpeval
