#let about(body) = align(center, text(fill: luma(80), body))
#let verdict(body) = block(
  width: 100%, fill: luma(243), stroke: (left: 3pt + luma(60)), inset: 10pt, text(size: 11pt, body),
)
#let small-print(body) = block(above: 0.7em, below: 0.7em, text(size: 8.5pt, fill: luma(70), body))
#let together(body) = block(breakable: false, width: 100%, above: 1.4em, below: 1.4em, body)
#let table-title(body) = block(sticky: true, above: 1.6em, below: 0.6em, text(size: 9.5pt, weight: "bold", body))

// A long name may break after an underscore or a dozen letters, or it would run into the next column.
#let breakable(body) = {
  show regex("[^\s\u{200b}]{22,}"): word => word.text.replace(regex("[^_]{1,14}_?|_"), part => part.text + "\u{200b}")
  body
}
#show table.cell: breakable
#show raw.where(block: false): breakable

#show table: set table.hline(stroke: 0.5pt)
#show table: set table.cell(inset: (x: 4pt, y: 3pt))
#show table: set text(size: 9pt, hyphenate: false)
#show table: it => block(stroke: (y: 0.6pt), above: 0.6em, it)
#show figure: set block(above: 1.4em, below: 1.4em)
#show figure.caption: set text(size: 9pt)
#show figure.caption: set align(left)
#show selector.or(par, list, table): set par(justify: false)
#show heading: set block(above: 1.6em, below: 0.9em)
#show raw.where(block: true): set text(size: 7.5pt)
