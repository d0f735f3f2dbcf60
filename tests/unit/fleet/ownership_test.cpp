#include "rules/ownership/claims.hpp"

#include <gmock/gmock.h>

#include <random>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

Claims claims_of(const std::vector<Driver>& drivers) {
  DriversInForce list;
  for (const Driver& driver : drivers) list.add({driver});
  return Claims(list);
}

TEST(Claims, TheDefaultGetsOnlyWhatNoOtherClaimsWithinItsOwnSelector) {
  const Claims claims = claims_of({{.id = "a", .node_selector = {{"pool", "a"}}},
                                   {.id = "rest", .is_default = true, .node_selector = {{"site", "x"}}}});
  EXPECT_THAT(claims.claim({{"pool", "a"}, {"site", "x"}}), testing::ElementsAre(0));
  EXPECT_THAT(claims.claim({{"site", "x"}}), testing::ElementsAre(1));
  EXPECT_THAT(claims.claim({{"site", "y"}}), testing::IsEmpty());
}

TEST(Claims, AConflictNamesItsFirstNodeAndClearsByItself) {
  Claims claims = claims_of({{.id = "all"}, {.id = "team", .node_selector = {{"pool", "a"}}}});
  for (const char* node : {"n2", "n1"}) claims.record(node, claims.claim({{"pool", "a"}}));
  EXPECT_EQ(claims.conflict().freeze, OwnershipConflict::Freeze::existing_owners);
  EXPECT_EQ(claims.conflict().involved.at("team"), "multiple NVIDIADrivers match the same node n1: all, team");
  claims.record("n1", {});
  EXPECT_THAT(claims.conflict().message, testing::HasSubstr("node n2"));
  claims.record("n2", {0});
  EXPECT_EQ(claims.conflict(), OwnershipConflict{});
}

TEST(Claims, SeveralDefaultsOrAReservedKeyFreezeEveryOwner) {
  const OwnershipConflict defaults =
      claims_of({{.id = "a", .is_default = true}, {.id = "b", .is_default = true}}).conflict();
  EXPECT_EQ(defaults.freeze, OwnershipConflict::Freeze::all_owners);
  EXPECT_EQ(defaults.message, "multiple default NVIDIADrivers found: a, b");
  for (const char* key : {label::owner, label::upstream_owner, label::pool}) {
    const OwnershipConflict conflict = claims_of({{.id = "sly", .node_selector = {{key, "x"}}}}).conflict();
    EXPECT_EQ(conflict.freeze, OwnershipConflict::Freeze::all_owners);
    EXPECT_THAT(conflict.involved.at("sly"), testing::HasSubstr(key));
  }
}

TEST(Claims, DriversComeAndGoOneByOneEvenIfEachHasAKeyOfItsOwn) {
  Claims claims;
  for (DriverIndex position = 0; position < 100; ++position) {
    const std::string name = std::to_string(position);
    const DriverInForce driver{{.id = name, .node_selector = {{"team-" + name, "true"}}}};
    EXPECT_TRUE(claims.set(position, &driver));
    EXPECT_FALSE(claims.set(position, &driver));
  }
  const Labels node{{"team-10", "true"}, {"team-8", "false"}, {"team-9", "true"}};
  EXPECT_THAT(claims.claim(node), testing::ElementsAre(10, 9)) << "in the order of their names";
  EXPECT_TRUE(claims.set(10, nullptr));
  EXPECT_THAT(claims.claim(node), testing::ElementsAre(9));
}

TEST(Claims, TheIndexFindsWhatTryingEverySelectorWould) {
  std::mt19937 random(3);  // NOLINT(cert-msc51-cpp): seeded, so that a failure repeats
  const auto some_labels = [&] {
    StringMap labels;
    for (const char* key : {"a", "b", "c"}) {
      if (random() % 3 != 0) labels[key] = std::string(random() % 3, 'v');
    }
    return labels;
  };
  for (int turn = 0; turn < 500; ++turn) {
    const Labels node(some_labels());
    std::vector<Driver> drivers;
    Claims::Claim expected;
    for (std::uint32_t position = 0; position < 6; ++position) {
      drivers.push_back({.id = std::to_string(position), .node_selector = some_labels()});
      if (node.contains_all(drivers.back().node_selector)) expected.push_back(position);
    }
    ASSERT_EQ(claims_of(drivers).claim(node), expected) << "turn " << turn;
  }
}

}  // namespace
}  // namespace gpufleet::rules
