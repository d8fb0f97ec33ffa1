#include "assay/exporters/budget/allocation.h"

#include <algorithm>
#include <utility>

namespace assay {

std::vector<std::size_t> allocate(std::span<const std::vector<Offer>> offers, std::uint64_t bytes) {
  std::vector<std::size_t> picks;
  std::uint64_t spent = 0;
  for (const std::vector<Offer>& own : offers) {
    const auto smallest = std::ranges::min_element(
        own, {}, [](const Offer& offer) { return std::pair(offer.bytes, offer.loss); });
    picks.push_back(smallest - own.begin());
    spent += smallest->bytes;
  }
  while (true) {
    struct {
      double worth = 0;
      std::size_t tensor = 0;
      std::size_t offer = 0;
    } best;
    for (std::size_t tensor = 0; tensor < offers.size(); ++tensor) {
      const Offer& held = offers[tensor][picks[tensor]];
      for (std::size_t i = 0; i < offers[tensor].size(); ++i) {
        const Offer& offer = offers[tensor][i];
        if (offer.bytes <= held.bytes || spent + offer.bytes - held.bytes > bytes) continue;
        const double worth = (held.loss - offer.loss) / static_cast<double>(offer.bytes - held.bytes);
        if (worth > best.worth) best = {worth, tensor, i};
      }
    }
    if (best.worth == 0) return picks;
    spent += offers[best.tensor][best.offer].bytes - offers[best.tensor][picks[best.tensor]].bytes;
    picks[best.tensor] = best.offer;
  }
}

}  // namespace assay
