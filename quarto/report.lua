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
