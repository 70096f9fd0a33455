import type { ParseError } from 'toml-eslint-parser'
import { savingHint } from './text-file.ts'

interface SyntaxFault {
  line: number
  reason: string
}

/** The parser reads on past the end of such a line, and blames whatever it meets next. */
const UNFINISHED: readonly (readonly [RegExp, string])[] = [
  [/^[^#=]+=\s*(#.*)?$/, 'the value is missing'],
  [/^\s*[a-z][\w.-]*\s*(#.*)?$/i, 'the key needs = and a value'],
  [/^\s*\[[^\]]*$/, 'the header needs its closing ]'],
]
const KEY_HEADER_OR_END = /^\s*(\[|[\w.-]+\s*=|$)/
const OPEN_LIST = /^[^#=]+=\s*\[[^\]]*$/

/** The line to mend, and why the parser refused it. The reason never quotes the line, which may hold a token. */
export function syntaxFault(text: string, error: ParseError): SyntaxFault {
  const lines = text.split(/\r?\n/)
  const blamed = lines[error.lineNumber - 1] ?? ''
  const previous = lines.slice(0, error.lineNumber - 1).findLastIndex((line) => /^\s*[^\s#]/.test(line))
  const unfinished = unfinishedHint(lines[previous] ?? '', blamed)
  const saving = savingHint(text, blamed)
  if (unfinished && !saving) return { line: previous + 1, reason: unfinished }
  const opening = error.index >= text.length ? openLongString(text) : undefined
  if (opening) return { line: opening, reason: 'the three quotes here are never closed' }
  return { line: error.lineNumber, reason: saving ?? valueHint(blamed) ?? error.message }
}

function unfinishedHint(line: string, next: string): string | undefined {
  if (OPEN_LIST.test(line) && KEY_HEADER_OR_END.test(next)) return 'the list needs its closing ]'
  return UNFINISHED.find(([pattern]) => pattern.test(line))?.[1]
}

/** The line of three quotes that have no partner. */
function openLongString(text: string): number | undefined {
  const quotes = ['"""', "'''"].find((each) => text.split(each).length % 2 === 0)
  return quotes ? text.slice(0, text.lastIndexOf(quotes)).split('\n').length : undefined
}

function valueHint(line: string): string | undefined {
  if (/=\s*"[^"]*\\/.test(line))
    return "a backslash in double quotes starts an escape. Put a Windows path in 'single quotes'"
  if (/^[^=]+=\s*(?!true|false|\d+\s*$)[\w.:/-]+\s*$/.test(line)) return 'the value needs "quotes" around it'
  return undefined
}
