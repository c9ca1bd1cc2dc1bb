// CSV as people and spreadsheets save it. Whatever could be read in two ways is an error.

#ifndef HKC_LIB_ROOFLINE_TABLE_H
#define HKC_LIB_ROOFLINE_TABLE_H

#include "hkc/Support/Words.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hkc::roofline {

struct Column {
  /// Lower-case letters and digits, which is all that counts in a heading. The first is its name.
  std::vector<llvm::StringRef> spellings;
  bool required = false;
};

class Table {
public:
  struct Row {
    int64_t line = 0;
    std::vector<std::string> cells;
  };

  /// The header is the first row that names every required column.
  static llvm::Expected<Table> parse(llvm::StringRef bytes, llvm::ArrayRef<Column> columns);

  /// Which spelling a column's heading has; empty if the table lacks the column.
  llvm::StringRef spelling(llvm::StringRef column) const;
  /// Each of these gives nothing for an empty cell.
  llvm::StringRef text(const Row &row, llvm::StringRef column) const;
  bool isBlank(const Row &row, llvm::StringRef column) const;
  llvm::Expected<std::optional<double>> number(const Row &row, llvm::StringRef column) const;
  llvm::Expected<std::optional<int64_t>> integer(const Row &row, llvm::StringRef column,
                                                 int64_t least = 1) const;
  /// From 0 to 1. A column is in percent if its heading says so, or if it holds a number above 1.
  /// Unless `smallPercents` occur, it cannot then hold a bare number of at most 1.
  llvm::Expected<std::optional<double>> share(const Row &row, llvm::StringRef column,
                                              bool smallPercents) const;
  /// "line 3: 'out' is 'x', which ...".
  llvm::Error wrong(const Row &row, llvm::StringRef column, const llvm::Twine &why) const;

  std::vector<Row> rows;
  std::vector<std::string> warnings;

private:
  struct Place {
    size_t index = 0;
    llvm::StringRef spelling;
    bool inPercent = false, hasSigns = false, exceedsOne = false;
  };

  llvm::Error adopt(std::vector<Row> records, size_t header, llvm::ArrayRef<Column> columns);
  llvm::Expected<double> read(const Row &row, llvm::StringRef column, llvm::StringRef digits,
                              bool (*fits)(double), llvm::StringRef wanted) const;

  std::map<llvm::StringRef, Place> places;
  /// The file's decimal mark, or 0 if nothing shows it.
  char decimalMark = 0;
};

/// The file's text, with one kind of line end and one kind of space.
llvm::Expected<std::string> plainText(llvm::StringRef bytes);

/// Its letters and digits in lower case, without what stands in brackets.
std::string keyOf(llvm::StringRef text);

} // namespace hkc::roofline

#endif
