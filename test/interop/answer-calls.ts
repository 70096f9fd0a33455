import { createInterface } from 'node:readline'
import { CraftbusError } from '../../src/index.ts'

/** Each line of input is a number, a command and its words, and is answered with "#", that number and the answer. */
export function answerCalls(commands) {
  createInterface(process.stdin)
    .on('close', () => process.exit())
    .on('line', async (line) => {
      const [call, name, ...words] = line.split(' ')
      try {
        console.log(`#${call} ${(await commands[name](...words)) ?? 'ok'}`)
      } catch (error) {
        console.log(`#${call} ${error instanceof CraftbusError ? error.code : 'FAILED'}`)
      }
    })
}
