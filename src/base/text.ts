const UNPRINTABLE = /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029]/gu

/** Spells out whatever could move a terminal's cursor, start a new log line or reverse the text around it. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/** Cuts between characters as a reader sees them, so never inside an emoji. */
export function clip(text: string, length: number): string {
  if (text.length <= length) return text
  const cut = new Intl.Segmenter().segment(text.slice(0, length + 2)).containing(length)
  return `${text.slice(0, cut?.index)}…`
}

/** For text that must match exactly: says so if it starts or ends with a character that cannot be seen. */
export function straySpaceIn(text: string): string | undefined {
  const [stray] = /^[\s\p{Cf}]|[\s\p{Cf}]$/u.exec(text) ?? []
  const code = stray?.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')
  return stray && `"${text}" starts or ends with ${stray === ' ' ? 'a space' : `the invisible character U+${code}`}`
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`
}

/** Such as `4 s`, `12 min` or `3 h`. */
export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000)
  return seconds < 120
    ? `${seconds} s`
    : seconds < 7200
      ? `${Math.floor(seconds / 60)} min`
      : `${Math.floor(seconds / 3600)} h`
}

/** In a pattern, `*` stands for any text. */
export function matches(pattern: string, name: string): boolean {
  const [first = '', ...rest] = pattern.split('*')
  const last = rest.pop()
  if (last === undefined) return name === pattern
  let at = first.length
  for (const part of rest) {
    at = name.indexOf(part, at)
    if (at < 0) return false
    at += part.length
  }
  return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length
}
