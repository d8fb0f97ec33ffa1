"""The bundled model's training corpus: a seeded story grammar and text from four Debian packages.

bundled/README.md credits the sources. Nothing here reads the calibration or evaluation text.
"""

import random
import re
import struct
import subprocess
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

PACKAGES = ("r-cran-janeaustenr", "wordnet-base", "python3.11-doc", "libpython3.11-stdlib")
DOCUMENT_CHARACTERS = 700
CODE_FENCE = "```"

# Each rule lists its alternatives, separated by "|". A rule whose name is capitalized is drawn
# once per story, so the model has to attend to earlier tokens to predict it.
STORY_GRAMMAR = {
    "Hero": "Lily|Tom|Anna|Ben|Mia|Sam|Rosa|Max|Nora|Jack|Ella|Leo|Ada|Finn|Lucy|Omar",
    "Friend": "{animal}",
    "Kind": "girl|boy|child|baker|sailor|farmer|painter|princess|king|teacher|{animal}",
    "Thing": "key|ball|box|book|hat|boat|kite|bell|stone|map|lamp|coat|ring|drum|basket|letter",
    "Home": "{place}",
    "Away": "{place}",
    "animal": "cat|dog|fox|bird|rabbit|bear|mouse|frog|horse|duck|goat|wolf|fish|dragon",
    "place": "forest|river|village|garden|sea|mountain|lake|castle|market|farm|bridge|school|town",
    "trait": "little|kind|brave|clever|young|quiet|happy|shy|small|curious|poor|gentle|wise",
    "look": "red|blue|green|golden|shiny|big|tiny|heavy|strange|beautiful|wooden|broken|white",
    "mood": "happy|glad|proud|excited|thankful|surprised",
    "trouble": "sad|afraid|worried|tired|cold|hungry|lonely",
    "hobby": "sing|read|play outside|draw pictures|swim|climb trees|bake bread|watch the stars"
    "|tell stories|pick flowers|run in the rain|build things",
    "when": "One day|One morning|One night|One cold winter day|Early in the spring|One evening",
    "then": "Then|Soon|After a while|At last|Suddenly|The next day|Before long",
    "went": "went|walked|ran|hurried|set off|came",
    "said": "said|whispered|cried|called|answered",
    "spot": "under a tree|behind a rock|in the tall grass|by the door|near the water|on the road",
    "weather": "The sun was warm and the sky was blue.|It began to rain.|The wind blew hard."
    "|Snow was falling on the {Away}.|It was getting dark.|The birds were singing.",
    "opening": "Once upon a time, there was a {trait} {Kind} named {Hero}. {Hero} lived near the "
    "{Home} and loved to {hobby}."
    "|Once upon a time, a {trait} {Kind} called {Hero} lived in a {look} house by the {Home}."
    "|Long ago, there lived a {trait} {Kind} whose name was {Hero}. Every day {Hero} would {hobby}."
    "|{Hero} was a {trait} {Kind} who liked to {hobby} more than anything in the world.",
    "event": "{when}, {Hero} {went} to the {Away} and found a {look} {Thing} {spot}."
    "|{when}, {Hero} lost a {look} {Thing} on the way to the {Away}. {Hero} felt very {trouble}."
    "|{when}, {Hero} heard about a {look} {Thing} that was hidden in the {Away}."
    "|{when}, a {look} {Thing} fell from the sky and landed {spot}.",
    "meeting": '{then}, {Hero} met a {trait} {Friend}. "{question}" asked the {Friend}. "{reply}," '
    "{said} {Hero}."
    '|A {trait} {Friend} was sitting {spot}. "{question}" the {Friend} asked. "{reply}," {said} '
    "{Hero}."
    "|{then}, a {Friend} came out of the {Away}. It looked {trouble}, so {Hero} gave it some food.",
    "question": "What are you looking for?|Why are you so {trouble}?|Can I help you?"
    "|Where are you going?|Is that your {Thing}?|Do you want to {hobby} with me?",
    "reply": "I want to take the {Thing} home|I do not know the way|Please come with me"
    "|I cannot do it alone|I have never been so far from the {Home}|Let us look together",
    "effort": "They looked {spot} and {spot}, but there was nothing there."
    "|The {Thing} was too high to reach, so the {Friend} helped {Hero} climb."
    "|Together they {went} all the way to the {place}.|{weather}"
    "|{Hero} was {trouble}, but did not give up.|The {Friend} had a good idea."
    "|They tried again and again until they were both {trouble}.",
    "ending": "{then}, they carried the {Thing} back to the {Home}. {Hero} was very {mood}."
    '|"Thank you," {said} {Hero}, and gave the {Thing} to the {Friend}. The {Friend} was {mood}.'
    "|In the end, {Hero} and the {Friend} brought the {Thing} safely home.",
    "moral": "From that day on, {Hero} and the {Friend} were the best of friends."
    "|{Hero} learned that it is good to {lesson}.|And they all lived happily ever after."
    "|That night, {Hero} fell asleep and dreamed of the {Away}.",
    "lesson": "share|ask for help|be kind|tell the truth|keep trying|listen to others",
    "story": "{opening} {event} {weather}\n\n{meeting} {effort} {effort}\n\n{ending} {moral}"
    "|{opening}\n\n{event} {meeting}\n\n{effort} {ending} {moral}",
}


def tell_story(rng: random.Random) -> str:
    """Expand the grammar into one story."""
    cast: dict[str, str] = {}

    def expand(rule: str) -> str:
        if rule in cast:
            return cast[rule]
        alternative = rng.choice(STORY_GRAMMAR[rule].split("|"))
        text = re.sub(r"\{(\w+)\}", lambda match: expand(match[1]), alternative)
        if rule[0].isupper():
            cast[rule] = text
        return text

    return expand("story")


def unpack_packages(folder: Path) -> Path:
    """Download and unpack PACKAGES without installing them; return the root of their files."""
    root = folder / "root"
    if not root.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", *PACKAGES], cwd=folder, check=True)
        for archive in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)
    return root


def join_into_documents(paragraphs: list[str], separator: str = "\n\n") -> list[str]:
    """Join neighbouring paragraphs until each document has DOCUMENT_CHARACTERS."""
    documents = [""]
    for paragraph in paragraphs:
        if len(documents[-1]) >= DOCUMENT_CHARACTERS:
            documents.append("")
        documents[-1] += (separator if documents[-1] else "") + paragraph
    return documents


def r_string_vectors(database: bytes) -> Iterator[str]:
    """Yield the lines in an R lazy-load database of zlib-compressed character vectors."""
    while database:
        stream = zlib.decompressobj()
        data = stream.decompress(database[4:])
        database = stream.unused_data
        # The vector starts at its type tag, 16, followed by its length.
        offset = data.index(struct.pack(">i", 16)) + 8
        while offset < len(data):
            _, length = struct.unpack_from(">ii", data, offset)
            yield data[offset + 8 : offset + 8 + length].decode(errors="ignore")
            offset += 8 + max(length, 0)


def novels(root: Path) -> list[str]:
    """Passages of Jane Austen's novels."""
    database = root / "usr/lib/R/site-library/janeaustenr/data/Rdata.rdb"
    text = "\n".join(r_string_vectors(database.read_bytes())).replace("_", "")
    return join_into_documents([" ".join(part.split()) for part in text.split("\n\n") if part])


def manuals(root: Path) -> list[str]:
    """The plain paragraphs of Python's documentation, without their markup."""
    paragraphs = []
    for path in sorted((root / "usr/share/doc/python3.11/html/_sources").glob("*/*.rst.txt")):
        if path.parent.name in ("tutorial", "faq", "howto", "reference", "library"):
            for part in path.read_text().split("\n\n"):
                if re.match(r"[A-Z].{100,}[.:]$", part, re.DOTALL):
                    paragraphs.append(" ".join(re.sub(r":\w+:|[`*~]", "", part).split()))
    return join_into_documents(paragraphs)


def functions(root: Path) -> list[str]:
    """Short functions and classes from Python's standard library."""
    modules = sorted((root / "usr/lib/python3.11").glob("*.py"))
    sources = (path.read_text() for path in modules if not path.is_symlink())
    pattern = re.compile(r"^( *)(?:def|class) .*\n(?:\1 +.*\n|\n){2,25}", re.MULTILINE)
    return [
        re.sub(f"(?m)^{match[1]}", "", match[0]).strip() for source in sources for match in pattern.finditer(source)
    ]


def glosses(root: Path) -> tuple[list[tuple[str, str]], list[str]]:
    """WordNet's (word, definition) pairs and its example sentences."""
    definitions, examples = [], []
    for part_of_speech in ("noun", "verb", "adj", "adv"):
        for line in (root / f"usr/share/wordnet/data.{part_of_speech}").read_text().splitlines():
            fields, _, gloss = line.partition(" | ")
            if not gloss:
                continue
            word = fields.split()[4]
            if word.isalpha() and word.islower() and len(word) <= 8:
                definitions.append((word, gloss.split(";")[0].strip()))
            quoted = re.findall(r'"([^"]{30,})"', gloss)
            examples += [text[0].upper() + text[1:].rstrip(".") + "." for text in quoted]
    return definitions, examples


class Corpus:
    """Draws documents of prose, chat and code at random."""

    def __init__(self, root: Path, seed: int) -> None:
        self._rng = random.Random(seed)
        self._definitions, examples = glosses(root)
        self._rng.shuffle(examples)
        self._sentences = join_into_documents(examples, " ")
        self._novels = novels(root)
        self._manuals = manuals(root)
        self._functions = functions(root)

    def document(self) -> str:
        """Draw one document."""
        choice = self._rng.choice
        weights: dict[Callable[[], str], int] = {
            lambda: tell_story(self._rng): 20,
            lambda: choice(self._novels): 14,
            lambda: choice(self._sentences): 14,
            lambda: choice(self._manuals): 10,
            lambda: choice(self._functions): 20,
            self._chat: 22,
        }
        return self._rng.choices(list(weights), list(weights.values()))[0]()

    def _chat(self) -> str:
        turns = []
        if self._rng.random() < 0.25:
            turns.append(("system", "You are a helpful assistant."))
        for _ in range(self._rng.randint(1, 3)):
            turns += zip(("user", "assistant"), self._exchange(), strict=True)
        return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)

    def _exchange(self) -> tuple[str, str]:
        choice = self._rng.choice
        kind = self._rng.random()
        if kind < 0.08:
            request = choice(["Tell me a story.", "Can you write a short story for me?"])
            return request, tell_story(self._rng)
        if kind < 0.2:
            code = choice(self._functions)
            name = re.split(r"\W+", code)[1]
            request = choice(["Write {} in Python.", "How do I write {}?"]).format(name)
            return request, f"Here is one way:\n\n{CODE_FENCE}python\n{code}\n{CODE_FENCE}"
        word, definition = choice(self._definitions)
        request = choice(["What does {} mean?", "Can you explain the word {}?", "What is {}?"])
        answer = choice(["It means {1}.", "The word {0} means {1}.", "Sure. It is {1}."])
        return request.format(word), answer.format(word, definition)
