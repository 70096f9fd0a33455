import { expect, test } from 'vitest'
import { velocityFile } from '../../src/daemon/proxy-files/velocity.ts'
import { TomlFile } from '../../src/daemon/toml-file.ts'

test.each([
  ['token =', 'the value is missing'],
  ['token = # later', 'the value is missing'],
  ['token', 'the key needs = and a value'],
  ['[link', 'the header needs its closing ]'],
  ['types = ["a"', 'the list needs its closing ]'],
  ['token = """hunter2', 'the three quotes here are never closed'],
  ['token = "hunter2', 'Unterminated string constant'],
])('the unfinished line %j takes the blame, whatever follows it', (line, reason) => {
  for (const rest of ['\n', '\nb = 1\n', '\n\n# note\n[b]\nc = 1']) {
    for (const end of ['\n', '\r\n']) {
      const text = `a = 1\n${line}${rest}`.replaceAll('\n', end)
      expect(() => new TomlFile('f', text)).toThrow(`f, line 2: ${reason}`)
    }
  }
})

test.each(['[__proto__]\nx = 1', '__proto__.x = 1', 'a = [{ "__proto__".x = 1 }]'])('%j is refused', (text) => {
  expect(() => new TomlFile('f', text)).toThrow(/line 1: .*__proto__ cannot be a name/)
  expect({}.x).toBeUndefined()
})

test('a key has its own line in a list of tables, and a missing key has the line of its table', () => {
  const file = new TomlFile('f', '[[a.b]]\nc = 1\n[[a.b]]\nd = [\n  { e = 1 },\n  { e = 2 },\n]')
  expect(file.error(['a', 'b', 1, 'd', 1, 'e'], 'bad').message).toBe('f, line 6: a.b.d.e: bad')
  expect(file.error(['a', 'b', 1, 'c'], 'bad').message).toBe('f, line 3: a.b.c: bad')
})

test.each([
  [
    'motd = """😀\n[servers]\n"""\n[servers] # all\na = \'old\' # "x"\n[next]\nb = 1',
    '[servers] # all\nb = "added"\na = "new" # "x"',
  ],
  ['[servers.a]\naddress = "old"', '[servers]\nb = "added"\n[servers.a]\naddress = "new"'],
  ['[servers.a]\naddress = "old"\n[servers]', '[servers.a]\naddress = "new"\n[servers]\nb = "added"'],
])("Velocity's block for %j changes only its servers", (text, block) => {
  const addresses = new Map(Object.entries({ a: 'new', b: 'added' }))
  expect(velocityFile('f', text).block(addresses)).toBe(block)
})
