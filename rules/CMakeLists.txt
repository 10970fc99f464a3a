# The library models are data that the interpreter reads.
file(GLOB model_files CONFIGURE_DEPENDS models/*.json)
set(models "")
foreach(file IN LISTS model_files)
  embed_text("${file}" text)
  string(APPEND models "${text},\n")
endforeach()
write_generated("${CMAKE_CURRENT_BINARY_DIR}/models.cpp" "#include \"models/models.hpp\"
std::vector<std::string_view> torchleak::builtin_model_texts() { return {${models}}; }\n")
target_sources(torchleak_models PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/models.cpp")

# A folder TL123-some-name is a rule: its check.cpp defines rules::some_name, and README.md is its page.
file(GLOB checks CONFIGURE_DEPENDS TL*/check.cpp)
set(declarations "")
set(entries "")
foreach(check IN LISTS checks)
  cmake_path(GET check PARENT_PATH folder)
  string(REGEX MATCH "(TL[0-9]+)-([a-z-]+)$" matched "${folder}")
  string(REPLACE "-" "_" symbol "${CMAKE_MATCH_2}")
  embed_text("${folder}/README.md" page)
  string(APPEND declarations "extern const Check ${symbol};\n")
  string(APPEND entries "{\"${CMAKE_MATCH_1}\", \"${CMAKE_MATCH_2}\", ${page}, &rules::${symbol}},\n")
endforeach()
write_generated("${CMAKE_CURRENT_BINARY_DIR}/registry.cpp" "#include \"engine/rule.hpp\"
namespace torchleak {
namespace rules {\n${declarations}}
std::span<const Rule> all_rules() {
  static const std::vector<Rule> registry{${entries}};
  return registry;
}
}\n")
add_library(torchleak_rules STATIC ${checks} "${CMAKE_CURRENT_BINARY_DIR}/registry.cpp")
target_link_libraries(torchleak_rules PUBLIC torchleak_engine)
# The engine calls all_rules(), which is defined here.
target_link_libraries(torchleak_engine INTERFACE torchleak_rules)
