// Programs that earlier releases wrote, in tests/released, must keep giving the logits that they gave then.
#include <iterator>

#include "tiny_model.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

TEST(Released, EveryProgramGivesTheLogitsThatItsReleaseGave) {
  int programs = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(ASSAY_RELEASED_FILES)) {
    const fs::path& file = entry.path();
    if (file.extension() != ".assay" && file.extension() != ".pte") continue;
    SCOPED_TRACE(file);
    ++programs;
    std::ifstream kept(fs::path(file).replace_extension(".logits"));
    const std::vector<float> expected{std::istream_iterator<float>(kept), {}};
    Session session = cannot_run(Program(file).recipe())
                          ? Session(std::make_shared<Program>(file), find_backend("portable"), 1)
                          : open_session(file, 1);
    const std::span<const float> logits = session.feed(std::array{3, 14, 15, 9, 26}).all();
    ASSERT_EQ(logits.size(), expected.size());
    // Another instruction set may round an int8 input the other way.
    EXPECT_LT(relative_error(logits, expected), 1e-2);
  }
  EXPECT_GE(programs, 3);
}

}  // namespace
}  // namespace assay
