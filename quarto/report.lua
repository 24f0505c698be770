-- Typst ignores a div's class, so each becomes a call of the function of that name in report.typ.
local styled = { about = true, verdict = true, ["small-print"] = true, together = true, ["table-title"] = true }

function Div(div)
  local class = div.classes[1]
  if FORMAT == "typst" and styled[class] then
    div.content:insert(1, pandoc.RawBlock("typst", "#" .. class .. "["))
    div.content:insert(pandoc.RawBlock("typst", "]"))
    return div.content
  end
end

-- Pandoc leaves hyphens as they are, and Typst then reads "--" as a dash and "-?" as a soft hyphen.
function Str(str)
  if FORMAT == "typst" and str.text:find("%-[%-?]") then
    local parts = pandoc.Inlines({})
    for before, hyphen in str.text:gmatch("([^-]*)(%-?)") do
      parts:insert(pandoc.Str(before))
      parts:insert(pandoc.RawInline("typst", hyphen == "" and "" or "\\-"))
    end
    return parts
  end
end

-- In a table, a long name may break after an underscore or 14 letters. report.typ does the same in print.
local function breakable(str)
  if utf8.len(str.text) >= 22 then
    local parts, run = pandoc.Inlines({}), 0
    for letter in str.text:gmatch(utf8.charpattern) do
      parts:insert(pandoc.Str(letter))
      run = letter == "_" and 0 or (run + 1) % 14
      if run == 0 then
        parts:insert(pandoc.RawInline("html", "<wbr>"))
      end
    end
    return parts
  end
end

function Table(own)
  if FORMAT == "html" then
    return own:walk({ Str = breakable })
  end
end
