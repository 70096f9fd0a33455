import { mkdirSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import ts from 'typescript'
import { expect, test } from 'vitest'
import { exports } from '../../package.json'

const OPTIONS = { strict: true, noEmit: true, skipLibCheck: true, module: ts.ModuleKind.NodeNext, types: ['node'] }

test('every type that a public signature names is exported', () => {
  const entries = Object.values(exports).flatMap(({ types }) => (types ? resolve(types) : []))
  const program = ts.createProgram(entries, OPTIONS)
  const checker = program.getTypeChecker()
  const real = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
  const exported = new Set(
    entries.flatMap((file) =>
      checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file))).map(real),
    ),
  )
  const hidden = new Set()
  const visit = (node) => {
    const symbol = ts.isTypeReferenceNode(node) ? real(checker.getSymbolAtLocation(node.typeName)) : undefined
    const ours = symbol?.declarations[0].getSourceFile().fileName.startsWith(resolve('dist'))
    if (ours && !exported.has(symbol) && !(symbol.flags & ts.SymbolFlags.TypeParameter)) hidden.add(symbol.name)
    ts.forEachChild(node, visit)
  }
  for (const symbol of exported) symbol.declarations.forEach(visit)
  expect([exported.size > 30, [...hidden]]).toEqual([true, []])
})

test('topics and loadMany give the right types, and plain strings need none', () => {
  const file = resolve('.cache/types/user.ts')
  mkdirSync(resolve('.cache/types'), { recursive: true })
  writeFileSync(
    file,
    `import { type MessageBus, SyncedCache, type SyncedCacheOptions, type Topic, topic } from 'craftbus'
    import { z } from 'zod'
    declare const bus: MessageBus
    const locate = topic('locate', z.string(), { reply: z.object({ x: z.number() }) })
    const { x }: { x: number } = await bus.request('hub', locate, 'a')
    const all: Map<string, { x: number }> = (await bus.requestAll(locate, 'a')).replies
    const text: string = await bus.request('hub', topic('plain', z.number()), 1)
    bus.respond(locate, async (name) => ({ x: name.length }))
    bus.respond(topic('plain', z.number()), () => {})
    bus.subscribe(locate, (name) => name.length)
    // @ts-expect-error
    bus.respond(locate, () => ({ x: 'far' }))
    // @ts-expect-error
    bus.request('hub', locate, 7)
    const batched = new SyncedCache(bus, { type: 't', loadMany: async () => new Map<string, number>() })
    const maybe: number | undefined = await batched.get('k')
    // @ts-expect-error
    const sure: number = await batched.get('k')
    // @ts-expect-error
    new SyncedCache(bus, { type: 't' })
    const old: Topic<string> = topic<string, string>('t', z.string())
    const options: SyncedCacheOptions<number> = { type: 't', load: () => 1 }
    const one: number = await new SyncedCache(bus, options).get(String(options.load('k')))`,
  )
  const faults = ts.getPreEmitDiagnostics(ts.createProgram([file], OPTIONS))
  expect(faults.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([])
})
