// Prints what the TypeScript compiler says each call in a folder runs: node resolver.cjs TYPESCRIPT FOLDER
const path = require("path");
const ts = require(path.resolve(process.argv[2]));
const root = path.resolve(process.argv[3]);
const options = { target: "esnext", module: "esnext", moduleResolution: "bundler", jsx: "preserve", strict: true };
const program = ts.createProgram(
  ts.sys.readDirectory(root, [".ts", ".tsx"], ["node_modules"]),
  ts.convertCompilerOptionsFromJson({ ...options, allowImportingTsExtensions: true }, root).options,
);
const checker = program.getTypeChecker();
const isOwn = (file) => file.fileName.startsWith(`${root}/`) && !file.isDeclarationFile;
const lineOf = (file, position) => file.getLineAndCharacterOfPosition(position).line + 1;

// The name of a function, or of the variable or the property that it is assigned to.
function nameOf(node) {
  if (!ts.isFunctionLike(node) || ts.isTypeNode(node) || ts.isTypeElement(node)) return undefined;
  const isHeld = ts.isVariableDeclaration(node.parent) || ts.isPropertyDeclaration(node.parent) || ts.isPropertyAssignment(node.parent);
  const name = isHeld ? node.parent.name : node.name;
  return ts.isConstructorDeclaration(node) ? "constructor" : name && ts.isMemberName(name) ? name.text : undefined;
}

// Overloads share it.
function idOf(node) {
  const owner = ts.isClassLike(node.parent) ? node.parent : ts.isPropertyDeclaration(node.parent) ? node.parent.parent : undefined;
  return `${path.relative(root, node.getSourceFile().fileName)}:${owner?.name ? `${owner.name.text}.` : ""}${nameOf(node)}`;
}

const functions = [], calls = [];
for (const file of program.getSourceFiles().filter(isOwn)) {
  const own = path.relative(root, file.fileName);
  (function visit(node) {
    if (nameOf(node) && node.body) {
      const isAccessor = ts.isAccessor(node);
      functions.push({ id: idOf(node), path: own, first: lineOf(file, node.getStart()), last: lineOf(file, node.end), isAccessor });
    }
    if (ts.isCallExpression(node) || ts.isNewExpression(node) || ts.isJsxOpeningLikeElement(node)) {
      const declaration = checker.getResolvedSignature(node)?.declaration;
      if (declaration && isOwn(declaration.getSourceFile()) && nameOf(declaration)) {
        calls.push({ callee: idOf(declaration), path: own, line: lineOf(file, (node.expression ?? node.tagName).end) });
      }
    }
    ts.forEachChild(node, visit);
  })(file);
}
console.log(JSON.stringify({ functions, calls }));
