import { join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const JAVA = process.env.JAVA_HOME ? join(process.env.JAVA_HOME, 'bin/java') : 'java'
export const source = (name) => fileURLToPath(new URL(`java/${name}`, import.meta.url))
