// Finds a table's separator and header, and reads its numbers.

#include "Table.h"

#include "hkc/Host/Errors.h"
#include "hkc/Roofline/Model.h"
#include "hkc/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace llvm;

namespace hkc::roofline {

constexpr size_t kMostBytes = 16 << 20, kMostRows = 100'000, kMostCells = 1'000'000,
                 kMostQuoted = 60;

static std::string replaced(StringRef text, StringRef from, StringRef to) {
  std::string result;
  for (size_t at; (at = text.find(from)) != StringRef::npos; text = text.substr(at + from.size()))
    (result += text.take_front(at)) += to;
  return result += text;
}

static std::string quoted(StringRef text) {
  return "'" + printable(text.take_front(kMostQuoted)) + (text.size() > kMostQuoted ? "...'" : "'");
}

std::string keyOf(StringRef text) {
  std::string key;
  int depth = 0;
  for (char c : text) {
    depth += c == '(' || c == '[';
    if (depth == 0 && (isAlnum(c) || !isASCII(c)))
      key += toLower(c);
    depth -= depth > 0 && (c == ')' || c == ']');
  }
  return key;
}

Expected<std::string> plainText(StringRef bytes) {
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xD0\xCF\x11\xE0"))
    return fault("it is a workbook or an archive; save the sheet as CSV");
  if (bytes.size() > kMostBytes)
    return fault("it is over the limit of " + Twine(kMostBytes >> 20) + " MiB");
  std::string text = StringRef(decodeText(bytes)).rtrim(StringRef("\0\x1A", 2)).str();
  for (auto [from, to] : {std::pair{"\r\n", "\n"},
                          {"\r", "\n"},
                          {"\uFEFF", ""},
                          {"\u200B", ""},
                          {"\u00A0", " "},
                          {"\u202F", " "},
                          {"\u2009", " "}})
    text = replaced(text, from, to);
  size_t wrong = text.find('\0');
  if (!json::isUTF8(StringRef(text).take_front(wrong), &wrong) || wrong != std::string::npos)
    return fault(
        "line " + Twine(1 + StringRef(text).take_front(wrong).count('\n')) +
        " is not UTF-8 text; save the file as UTF-8, which a spreadsheet calls 'CSV UTF-8'");
  return text;
}

/// The rows that hold anything.
static Expected<std::vector<Table::Row>> splitRows(StringRef text, char separator) {
  std::vector<Table::Row> rows;
  Table::Row row{1, {}};
  int64_t line = 1;
  size_t cells = 0;
  auto endsCell = [&](char c) { return c == separator || c == '\n'; };
  for (bool more = true; more;) {
    text = text.drop_while([&](char c) { return c == ' ' || (c == '\t' && c != separator); });
    std::string cell;
    // A spreadsheet keeps ="2:4" from becoming a time.
    if (text.consume_front("\"") || text.consume_front("=\"")) {
      do {
        size_t end = text.find('"');
        if (end == StringRef::npos)
          return fault("line " + Twine(line) + ": a quotation mark is never closed");
        cell += text.take_front(end + 1);
        text = text.drop_front(end + 1);
      } while (text.consume_front("\""));
      cell.pop_back();
      line += count(cell, '\n');
    }
    cell += text.take_until(endsCell);
    text = text.drop_until(endsCell);
    row.cells.push_back(StringRef(cell).trim().str());
    if (++cells > kMostCells || rows.size() > kMostRows)
      return fault("it has more than " + Twine(kMostRows) + " rows or " + Twine(kMostCells) +
                   " cells");
    more = !text.empty();
    if (!more || text.front() == '\n') {
      while (!row.cells.empty() && row.cells.back().empty())
        row.cells.pop_back();
      if (!row.cells.empty())
        rows.push_back(std::move(row));
      row = {++line, {}};
    }
    text = text.substr(1);
  }
  return rows;
}

static const Column *columnOf(StringRef heading, ArrayRef<Column> columns) {
  std::string key = keyOf(heading);
  const auto *found =
      find_if(columns, [&](const Column &column) { return is_contained(column.spellings, key); });
  return found == columns.end() ? nullptr : found;
}

/// The value of `text` if `mark` is its decimal mark, and any other mark groups thousands.
static std::optional<double> readWith(StringRef text, char mark) {
  std::string plain = text.consume_front("-") ? "-" : "";
  text.consume_front("+");
  StringRef exponent = text.substr(text.find_insensitive('e'));
  auto [whole, fraction] = text.drop_back(exponent.size()).split(mark);
  size_t first = whole.take_while(isDigit).size();
  if (first < whole.size()) {
    char group = whole[first];
    if (!StringRef(".,' _").contains(group) || first == 0 || first > 3 || whole[0] == '0' ||
        (whole.size() - first) % 4 != 0)
      return std::nullopt;
    for (size_t at = first; at < whole.size(); at += 4)
      if (whole[at] != group || !all_of(whole.substr(at + 1, 3), isDigit))
        return std::nullopt;
  }
  copy_if(whole, std::back_inserter(plain), isDigit);
  double value = 0;
  if ((whole.empty() && fraction.empty()) || !all_of(fraction, isDigit) ||
      !to_float(plain + "." + fraction + exponent, value) || !std::isfinite(value))
    return std::nullopt;
  return value;
}

/// Without a percent sign, or the apostrophe that marks text in a spreadsheet.
static std::string digitsOf(StringRef cell) {
  cell.consume_front("'");
  return replaced(replaced(cell.trim("% "), "\u2019", "'"), "\u2212", "-");
}

Expected<Table> Table::parse(StringRef bytes, ArrayRef<Column> columns) {
  HKC_LET(text, plainText(bytes));
  std::string problem = "it is empty";
  size_t mostNamed = 0;
  for (char separator : {',', ';', '\t', '|'}) {
    Expected<std::vector<Row>> records = splitRows(text, separator);
    if (!records) {
      std::string why = toString(records.takeError());
      problem = mostNamed == 0 ? why : problem;
      mostNamed = std::max<size_t>(mostNamed, 1);
      continue;
    }
    for (auto [index, row] : enumerate(*records)) {
      std::vector<const Column *> named;
      for (StringRef cell : row.cells)
        if (const Column *column = columnOf(cell, columns))
          named.push_back(column);
      const auto *missing =
          find_if(columns, [&](const Column &c) { return c.required && !is_contained(named, &c); });
      if (missing == columns.end()) {
        Table table;
        HKC_RETURN_IF_ERROR(table.adopt(std::move(*records), index, columns));
        if (!table.decimalMark && separator == ',')
          table.decimalMark = '.';
        return table;
      }
      if (named.size() > mostNamed)
        problem = "line " + itostr(row.line) + ": the header has no column '" +
                  missing->spellings[0].str() + "'";
      else if (mostNamed == 0)
        problem = "no row is a header with a column '" + missing->spellings[0].str() +
                  "', between commas, semicolons or tabs";
      mostNamed = std::max(mostNamed, named.size());
    }
  }
  return fault(problem);
}

Error Table::adopt(std::vector<Row> records, size_t header, ArrayRef<Column> columns) {
  const Row &headings = records[header];
  for (auto [index, heading] : enumerate(headings.cells)) {
    const Column *column = columnOf(heading, columns);
    if (!column) {
      if (!heading.empty())
        warnings.push_back("the column " + quoted(heading) + " is not used");
      continue;
    }
    Place place{index, *find(column->spellings, keyOf(heading)), StringRef(heading).contains('%')};
    if (auto [other, isNew] = places.try_emplace(column->spellings[0], place); !isNew)
      return fault("line " + Twine(headings.line) + ": the columns " +
                   quoted(headings.cells[other->second.index]) + " and " + quoted(heading) +
                   " mean the same");
  }
  for (Row &row : drop_begin(records, header + 1)) {
    StringRef first = row.cells[0];
    if (row.cells == headings.cells || first.starts_with("# ") ||
        (row.cells.size() == 1 && (first.starts_with("#") || first.starts_with("```"))))
      continue;
    if (any_of(row.cells, [](StringRef cell) {
          return is_contained({"total", "totals", "subtotal", "grandtotal"}, keyOf(cell));
        })) {
      warnings.push_back("line " + itostr(row.line) + " is taken for a total, and left out");
      continue;
    }
    if (row.cells.size() > headings.cells.size())
      return fault("line " + Twine(row.line) + " has " + Twine(row.cells.size()) +
                   " cells, and the header has " + Twine(headings.cells.size()) +
                   "; put quotation marks around a cell that holds the separator");
    rows.push_back(std::move(row));
  }
  if (rows.empty())
    return fault("it has no rows below its header");

  bool points = false, commas = false;
  for (auto &[name, place] : places)
    for (const Row &row : rows) {
      std::string digits = digitsOf(text(row, name));
      auto withPoint = readWith(digits, '.'), withComma = readWith(digits, ',');
      bool isName = name == "name", hasSign = text(row, name).contains('%');
      points |= !isName && withPoint && !withComma;
      commas |= !isName && withComma && !withPoint;
      place.hasSigns |= hasSign;
      place.exceedsOne |= !hasSign && (withPoint || withComma) && withPoint.value_or(2) > 1 &&
                          withComma.value_or(2) > 1;
    }
  if (points != commas)
    decimalMark = points ? '.' : ',';
  return Error::success();
}

StringRef Table::spelling(StringRef column) const {
  auto found = places.find(column);
  return found == places.end() ? StringRef() : found->second.spelling;
}

StringRef Table::text(const Row &row, StringRef column) const {
  auto found = places.find(column);
  if (found == places.end() || found->second.index >= row.cells.size())
    return {};
  return row.cells[found->second.index];
}

bool Table::isBlank(const Row &row, StringRef column) const {
  return is_contained({"", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "none", "null"},
                      text(row, column).lower());
}

Error Table::wrong(const Row &row, StringRef column, const Twine &why) const {
  StringRef cell = text(row, column), heading = spelling(column);
  return fault("line " + Twine(row.line) + ": '" + (heading.empty() ? column : heading) + "' is " +
               (cell.empty() ? "empty" : quoted(cell)) + ", " + why);
}

Expected<double> Table::read(const Row &row, StringRef column, StringRef digits,
                             bool (*fits)(double), StringRef wanted) const {
  auto reading = [&](char mark) {
    std::optional<double> value = readWith(digits, mark);
    return value && fits(*value) ? value : std::nullopt;
  };
  std::optional<double> withPoint = reading('.'), withComma = reading(',');
  if (!withPoint && !withComma)
    return wrong(row, column, "which is not " + wanted);
  if (withPoint && withComma && withPoint != withComma && !decimalMark)
    return wrong(row, column, "where the mark may be decimal or group thousands; leave it out");
  return withComma && (!withPoint || decimalMark == ',') ? *withComma : *withPoint;
}

Expected<std::optional<double>> Table::number(const Row &row, StringRef column) const {
  if (isBlank(row, column))
    return std::nullopt;
  // Scores in percent stay in percent, and a speed-up may be written as 1.5x.
  std::string digits = replaced(digitsOf(text(row, column)), "\u00D7", "");
  return read(
      row, column, StringRef(digits).rtrim("xX "), [](double x) { return std::abs(x) < 1e100; },
      "a number");
}

Expected<std::optional<int64_t>> Table::integer(const Row &row, StringRef column,
                                                int64_t least) const {
  if (isBlank(row, column))
    return std::nullopt;
  auto isWhole = [](double x) { return x == std::floor(x); };
  HKC_LET(value, read(row, column, digitsOf(text(row, column)), isWhole, "a whole number"));
  if (value < double(least) || value > double(kLargestSize) || text(row, column).contains('%'))
    return wrong(row, column, "and must be from " + Twine(least) + " to " + Twine(kLargestSize));
  return int64_t(value);
}

Expected<std::optional<double>> Table::share(const Row &row, StringRef column,
                                             bool smallPercents) const {
  if (isBlank(row, column))
    return std::nullopt;
  std::string digits = digitsOf(text(row, column));
  auto [above, below] = StringRef(digits).split('/');
  if (uint32_t part = 0, whole = 0;
      to_integer(above, part, 10) && to_integer(below, whole, 10) && part <= whole && whole > 0)
    return double(part) / whole;
  auto isPercent = [](double x) { return x >= 0 && x <= 100; };
  HKC_LET(value, read(row, column, digits, isPercent, "a share from 0 to 1, or a percentage"));
  const Place &place = places.at(column);
  bool percent = text(row, column).contains('%') || place.inPercent || value > 1;
  if (!percent && value > 0 && (place.hasSigns || (place.exceedsOne && !smallPercents)))
    return wrong(row, column, "among percentages; write all as shares, or all with '%'");
  // Rounding makes 76.1% the same double as 0.761.
  return std::round(value * (percent || place.exceedsOne ? 1e10 : 1e12)) / 1e12;
}

} // namespace hkc::roofline
