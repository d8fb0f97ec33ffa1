#pragma once

namespace assay {

/// Maps every page of this executable, so that it adds the same to each peak of memory. Otherwise a page
/// fault also maps whichever neighbours the kernel has cached with it, and two copies of one worker differed
/// by 6% of the bundled model's peak.
void make_code_resident();

}  // namespace assay
