#include "collective/gather_plan.hpp"

#include <algorithm>

#include "base/wire.hpp"
#include "base/world_ranks.hpp"

namespace ddpeval {
namespace {

struct Offer {
    [[nodiscard]] bool has_rows() const { return ndim != 0 && shape[0] != 0; }
    [[nodiscard]] std::string described() const { return cat(name_of(dtype), ' ', describe(Shape(shape).first(ndim))); }

    std::size_t ndim = 0; ///< Zero without a tensor.
    DType dtype = DType::float32;
    bool on_device = false;
    std::array<std::int64_t, limits::axes> shape{};
};

Offer read_offer(Reader &reader) {
    Offer offer{.ndim = reader.number(limits::axes)};
    if (offer.ndim != 0) {
        offer.dtype = static_cast<DType>(reader.number(static_cast<std::uint64_t>(DType::float64)));
        offer.on_device = reader.number(1) != 0;
        std::generate_n(offer.shape.begin(), offer.ndim, [&] { return reader.number(limits::elements); });
    }
    return offer;
}

Buffer both_in_order(const Buffer &lower, const Buffer &higher) {
    Buffer both(lower.size() + higher.size());
    std::copy_n(higher.data(), higher.size(), std::copy_n(lower.data(), lower.size(), both.data()));
    return both;
}

[[noreturn]] void fail_to_join(std::span<const Offer> offers, int model, int rank) {
    Error error(DDPEVAL_DISAGREEMENT,
                cat("the ranks disagree in ddpeval_gather: rank ", world_rank(model), " has ",
                    offers[model].described(), ", but rank ", world_rank(rank), " has ", offers[rank].described(),
                    "; lengths may differ by rank, but the type and the number of axes must be equal"),
                rank);
    error.agreed = true;
    throw Error(std::move(error));
}

void check_size(Shape shape) {
    std::int64_t count = 1;
    for (const std::int64_t length : shape) {
        if (__builtin_mul_overflow(count, std::max<std::int64_t>(length, 1), &count) || count > limits::elements) {
            fail_everywhere(DDPEVAL_LIMIT_EXCEEDED, "the gathered rows would pass the limit of ", limits::elements,
                            " elements once padded; gather fewer at a time, or flatten them");
        }
    }
}

} // namespace

void propose_gather(Call &call, const std::optional<Tensor> &rows) {
    if (rows && rows->ndim == 0) {
        bad_input("rows has no axes, but a gather joins along the first; give a single value the shape [1]");
    }
    Writer writer;
    writer.number(rows ? rows->ndim : 0);
    if (rows) {
        writer.number(static_cast<std::uint64_t>(rows->dtype));
        writer.number(rows->on_host() ? 0 : 1);
        for (const std::int64_t length : rows->dims()) {
            writer.number(static_cast<std::uint64_t>(length));
        }
    }
    call.payload = writer.take();
    call.merge = both_in_order;
}

GatherPlan::GatherPlan(const Buffer &payload, int world_size) : counts(world_size) {
    Reader reader(payload);
    std::vector<Offer> offers(world_size);
    std::generate(offers.begin(), offers.end(), [&] { return read_offer(reader); });

    auto model = std::find_if(offers.begin(), offers.end(), [](const Offer &offer) { return offer.has_rows(); });
    if (model == offers.end()) {
        model = std::find_if(offers.begin(), offers.end(), [](const Offer &offer) { return offer.ndim != 0; });
    }
    if (model != offers.end()) {
        dtype = model->dtype;
        shape.resize(model->ndim);
    }
    shapes.resize(offers.size() * shape.size());
    for (int rank = 0; rank < world_size; ++rank) {
        const Offer &offer = offers[rank];
        any_on_device = any_on_device || offer.on_device;
        if (offer.has_rows() && (offer.dtype != dtype || offer.ndim != shape.size())) {
            fail_to_join(offers, static_cast<int>(model - offers.begin()), rank);
        }
        if (offer.ndim != shape.size()) {
            continue;
        }
        std::copy_n(offer.shape.begin(), offer.ndim, &shapes[rank * shape.size()]);
        if (offer.has_rows() == model->has_rows()) {
            counts[rank] = offer.shape[0];
            shape[0] += offer.shape[0];
            for (std::size_t axis = 1; axis < shape.size(); ++axis) {
                shape[axis] = std::max(shape[axis], offer.shape[axis]);
            }
            check_size(shape);
        }
    }
}

std::size_t GatherPlan::bytes_of(int rank) const {
    std::size_t bytes = size_of(dtype);
    for (const std::int64_t length : shape_of(rank)) {
        bytes *= static_cast<std::size_t>(length);
    }
    return bytes;
}

bool GatherPlan::is_padded(int rank) const {
    return counts[rank] != 0 && !std::equal(shape.begin() + 1, shape.end(), shape_of(rank).begin() + 1);
}

} // namespace ddpeval
