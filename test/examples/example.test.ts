import { expect, test } from 'vitest'
import { launch } from '../support/relay.ts'

test('the example runs on SQLite, and prints only a heading and a result for each scene', async () => {
  const example = launch(process.execPath, ['--import', 'tsx', 'examples/main.ts'], {
    env: { ...process.env, DATABASE_URL: '' },
  })
  const scene = (result) => expect.stringMatching(new RegExp(`^\\d\\. .+\n {3}.*${result}\\.$`))
  expect([await example.exited, ...example.output.trim().split('\n\n')]).toEqual([
    0,
    expect.stringMatching(/^A relay, .* share SQLite.*$/),
    scene('survival now has: halo'),
    scene('cape, cape'),
    scene('on survival he reads "Alice: Coming over"'),
    scene('"You have: sword"'),
    scene('"You get 500 coins, and have 500"'),
    scene('have 380".*"You get 120 coins, and have 120"'),
    scene('hears "Hats are half price" with 0 gaps'),
    scene('crown'),
    scene('wings'),
  ])
})
