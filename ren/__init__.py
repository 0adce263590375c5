from ren.errors import Error, InputError
from ren.explicit import Explicit
