#include "target/collect/path.h"

#include <sys/stat.h>
#include <unistd.h>

#include "unit/target/collect/tree.h"

namespace railcheck::collect {
namespace {

TEST(TargetPath, LinksResolveInsideTheTree) {
  const Tree outside({{"secret", "outside"}});
  const Tree tree({{"etc/name", "inside\n"},
                   {"absolute", "-> /etc/name"},
                   {"a/b/climbing", "-> ../../../../../../etc/name"},
                   {"folder", "-> /a/b"},
                   {"escape", "-> " + outside.path() + "/secret"},
                   {"relative_escape", "-> ../../../../../.." + outside.path()}});
  const TargetPath root = TargetPath::tree(tree.path());
  EXPECT_EQ((root / "absolute").text().or_empty(), "inside");
  EXPECT_EQ((root / "folder/climbing").text().or_empty(), "inside");
  EXPECT_EQ((root / "folder" / "/etc/name").text().or_empty(), "inside");
  EXPECT_EQ((root / "folder/..").real_name(), "/a");
  EXPECT_EQ(state_of((root / "escape").text()), "unseen");
  EXPECT_EQ(state_of((root / "relative_escape/secret").text()), "unseen");
  EXPECT_EQ(state_of((root / ("../../../../.." + outside.path()) / "secret").text()), "unseen");
}

TEST(TargetPath, LoopsPipesAndHugeFilesFail) {
  const Tree tree({{"loop", "-> other"}, {"other", "-> loop"}, {"huge", ""}, {"folder/file", ""}});
  ASSERT_EQ(mkfifo((tree.path() + "/pipe").c_str(), 0600), 0);
  ASSERT_EQ(truncate((tree.path() + "/huge").c_str(), 4 * kGiB), 0);
  const TargetPath root = TargetPath::tree(tree.path());
  for (const char* name : {"loop", "loop/inner", "pipe", "huge", "folder"}) {
    EXPECT_EQ(state_of((root / name).text()), "failed") << name;
  }
  EXPECT_FALSE((root / "pipe").list().known());
  EXPECT_EQ(state_of((TargetPath::live() / "dev/zero").text()), "failed");
}

TEST(TargetPath, AMissingFileIsAbsentLiveAndUnseenInATree) {
  const Tree tree;
  const TargetPath in_tree = TargetPath::tree(tree.path()) / "nothing";
  const TargetPath live = TargetPath::live() / tree.path() / "nothing";
  EXPECT_EQ(state_of(in_tree.text()), "unseen");
  EXPECT_EQ(state_of(in_tree.optional().text()), "absent");
  EXPECT_EQ(state_of(live.text()), "absent");
  EXPECT_EQ(state_of(live.source().text()), "unseen");
}

TEST(TargetPath, NumbersSurviveEditorsAndNeverQuoteTheFile) {
  const Tree tree({{"nul", std::string("9000\n\0", 6)},
                   {"windows",
                    "\xef\xbb\xbf"
                    "9000\r\n"},
                   {"words", "hunter2"},
                   {"wide", "99999999999"}});
  const TargetPath root = TargetPath::tree(tree.path());
  EXPECT_TRUE((root / "nul").integer().is(9000));
  EXPECT_TRUE((root / "windows").integer().is(9000));
  EXPECT_EQ((root / "words").integer().gap().reason, "/words: not in the expected form");
  EXPECT_EQ(state_of((root / "wide").integer()), "failed");
}

}  // namespace
}  // namespace railcheck::collect
